import { createReadStream } from "node:fs";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract, type Header } from "tar-stream";
import { AgentboxError } from "../contract/errors.js";
import type { BytePath } from "../helper/fs-and-paths.js";
import { errnoCode, errorMessage } from "../util/errors.js";
import { KIB } from "../util/units.js";
import {
  type ArchiveEntry,
  BACKED_UP_FOLDER_MODES,
  DATABASE_PATH,
  END_MARKER_FILE_NAME,
  isWorkspaceOrSessionPath,
  MANIFEST_NAME,
  MAX_ENTRY_PATH_BYTES,
  type Manifest,
  mayBeHardLink,
  notABackupError,
  PAX_HEX_LINK_TARGET_KEY,
  PAX_HEX_NAME_KEY,
  parseManifest,
} from "./archive-format.js";

const MAX_MANIFEST_BYTES = 16 * KIB;
const MAX_NAME_BYTES = 255;
const MAX_TARGET_BYTES = 4095;
const MAX_ID = 2 ** 32 - 2;

export interface ArchiveVisitor {
  /** The entry's folder has been visited, and not yet left. */
  visit(entry: ArchiveEntry, content: AsyncIterable<Buffer>): Promise<void>;
  /** Called once all that is in a folder has been visited. */
  leave?(folder: ArchiveEntry): void;
}

export function damagedBackupError(file: string, problem: string, cause?: unknown): AgentboxError {
  const sentence = `${file} is damaged (${problem}), so nothing was restored; copy it again, or use another backup.`;
  return new AgentboxError("invalid_state", sentence, { cause });
}

function toEntry(header: Header): ArchiveEntry {
  const pax = (header.pax ?? {}) as Record<string, string | undefined>;
  const bytes = (key: string, name: string | null): BytePath =>
    (pax[key] === undefined ? Buffer.from(name ?? "") : Buffer.from(pax[key], "hex")).toString("latin1");
  return {
    path: bytes(PAX_HEX_NAME_KEY, header.name).replace(/\/$/, ""),
    target: bytes(PAX_HEX_LINK_TARGET_KEY, header.linkname),
    type: header.type as ArchiveEntry["type"],
    // Never setuid or setgid.
    mode: header.mode & 0o777,
    mtime: header.mtime,
    size: header.size,
    uid: Number(pax.uid ?? header.uid),
    gid: Number(pax.gid ?? header.gid),
  };
}

/** Whether an entry is one that a backup can have. `folder` is the innermost open folder that its path begins with. */
function isAllowed({ path, type, target = "", size, uid, gid }: ArchiveEntry, folder: BytePath | undefined): boolean {
  if (![uid, gid].every((id) => Number.isInteger(id) && id >= 0 && id <= MAX_ID)) return false;
  if (type !== "file" && size !== 0) return false;
  if (folder === undefined) return type === "directory" && BACKED_UP_FOLDER_MODES.has(path);
  const name = path.slice(folder.length + 1);
  if (/^\.{0,2}$|\//.test(name) || name.length > MAX_NAME_BYTES || path.length > MAX_ENTRY_PATH_BYTES) return false;
  if (`${name}${target}`.includes("\0")) return false;
  if (type === "symlink")
    return isWorkspaceOrSessionPath(path) && target.length > 0 && target.length <= MAX_TARGET_BYTES;
  if (type === "link") return mayBeHardLink(path) && mayBeHardLink(target);
  return type === "file" || type === "directory";
}

/** The folders that enclose the latest entry. Each entry must be directly in one, so no path leads through a link. */
class OpenFolders {
  readonly #stack: ArchiveEntry[] = [];
  readonly #visitor: ArchiveVisitor;

  constructor(visitor: ArchiveVisitor) {
    this.#visitor = visitor;
  }

  /** Leaves the folders that do not hold this path, and gives the innermost that does. */
  moveTo(path: BytePath): BytePath | undefined {
    for (let folder = this.#stack.at(-1); folder; folder = this.#stack.at(-1)) {
      if (path.startsWith(`${folder.path}/`)) return folder.path;
      this.#stack.pop();
      this.#visitor.leave?.(folder);
    }
    return undefined;
  }

  enter(folder: ArchiveEntry): void {
    this.#stack.push(folder);
  }
}

function explainUnreadable(file: string, cause: unknown, hasManifest: boolean): AgentboxError {
  const code = errnoCode(cause);
  if (code && !code.startsWith("Z_")) {
    const advice = code === "EACCES" ? "run this with sudo" : "name a file that `agentbox backup` wrote";
    return new AgentboxError("invalid_request", `${file} cannot be read (${code}); ${advice}.`, { cause });
  }
  if (code === "Z_BUF_ERROR") return damagedBackupError(file, "it is cut short", cause);
  return hasManifest ? damagedBackupError(file, errorMessage(cause), cause) : notABackupError(file);
}

/** Reads a whole backup, and shows each entry that is safe to a visitor. It throws for any other, and for any damage. */
export async function readArchive(file: string, signal: AbortSignal, visitor: ArchiveVisitor): Promise<Manifest> {
  const tar = extract();
  let readError: unknown;
  const source = createReadStream(file, { highWaterMark: 256 * KIB });
  const gunzip = createGunzip({ chunkSize: 256 * KIB });
  for (const stream of [source, gunzip]) stream.once("error", (error: unknown) => (readError ??= error));
  const read = pipeline(source, gunzip, tar as unknown as NodeJS.WritableStream, { signal });
  read.catch(() => {});

  const folders = new OpenFolders(visitor);
  let manifest: Manifest | undefined;
  let [hasDatabase, hasEnded] = [false, false];
  try {
    for await (const stream of tar) {
      const [entry, content] = [toEntry(stream.header), stream as AsyncIterable<Buffer>];
      const folder = folders.moveTo(entry.path);
      if (!manifest) {
        if (entry.path !== MANIFEST_NAME || entry.size > MAX_MANIFEST_BYTES) throw notABackupError(file);
        manifest = parseManifest(file, await text(content));
      } else if (entry.path === END_MARKER_FILE_NAME && entry.size === 0) {
        hasEnded = true;
        stream.resume();
      } else if (hasEnded || !isAllowed(entry, folder)) {
        throw damagedBackupError(file, `no backup has an entry like ${JSON.stringify(entry.path.slice(0, 200))}`);
      } else {
        await visitor.visit(entry, content);
        stream.resume();
        if (entry.type === "directory") folders.enter(entry);
        hasDatabase ||= entry.path === DATABASE_PATH && entry.type === "file";
      }
    }
    // Only now has gzip checked its sum.
    await read;
  } catch (error) {
    signal.throwIfAborted();
    // An error of the system that is not the file's is the visitor's.
    if (error instanceof AgentboxError || (error instanceof Error && "syscall" in error && error !== readError))
      throw error;
    throw explainUnreadable(file, readError ?? error, manifest !== undefined);
  } finally {
    source.destroy();
  }
  if (!manifest) throw notABackupError(file);
  if (!hasEnded) throw damagedBackupError(file, "it is cut short");
  if (!hasDatabase) throw damagedBackupError(file, "it has no state database");
  return manifest;
}
