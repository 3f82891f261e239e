import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  type Stats,
  statSync,
} from "node:fs";
import { AgentboxError } from "../contract/errors.js";
import { type BytePath, joinBytePath, latin1ToUtf8 } from "../helper/fs-and-paths.js";
import { ignoreErrnoCodes } from "../util/errors.js";
import { GIB, MIB } from "../util/units.js";
import {
  type ArchiveEntry,
  BACKED_UP_FOLDER_MODES,
  isWorkspaceOrSessionPath,
  MAX_ENTRY_PATH_BYTES,
  mayBeHardLink,
} from "./archive-format.js";
import type { AddEntry } from "./archive-writer.js";
import type { CapturedState, OpenFile } from "./capture-state.js";
import { belongsInBackup, inCopyOrder } from "./select-files.js";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;
const CHUNK_BYTES = MIB;
const MAX_LISTED_PATHS = 10;
/** A hole costs an agent nothing, but a backup must read it and a restore must write it. */
const MAX_SPARSE_BYTES = 4 * GIB;
/** What opening a path gives once it has been removed, or replaced with another kind of file. */
const CHANGED = ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO", "EINVAL"];

function readChunk(fd: number, position: number, length: number): Buffer {
  const chunk = Buffer.allocUnsafe(length);
  return chunk.subarray(0, readSync(fd, chunk, 0, length, position));
}

/** An entry's size is written before its content, so `whenShort` gives the rest of a file that has shrunk since. */
function* readChunks({ fd, stats }: OpenFile, whenShort: (length: number) => Buffer): Generator<Buffer> {
  for (let position = 0; position < stats.size; ) {
    const length = Math.min(CHUNK_BYTES, stats.size - position);
    const read = readChunk(fd, position, length);
    const chunk = read.length > 0 ? read : whenShort(length);
    position += chunk.length;
    yield chunk;
  }
}

/** A file system that compresses also has fewer blocks than bytes, but seldom this few. */
function isMostlyHoles({ size, blocks }: Stats): boolean {
  return size > CHUNK_BYTES && blocks * 512 < size / 100;
}

function toEntry(path: BytePath, type: ArchiveEntry["type"], { mode, mtime, size, uid, gid }: Stats): ArchiveEntry {
  return { path, type, mode, mtime, size: type === "file" ? size : 0, uid, gid };
}

/**
 * Adds data_dir to an archive while agents write to it. This runs as root, and an agent could swap a folder for a link
 * to the keys at any moment. So each name is opened relative to its open folder, and no link of theirs is followed.
 */
export class DataDirCopier {
  /** The first few paths that cannot be stored. */
  readonly leftOut: string[] = [];
  readonly #state: CapturedState;
  readonly #serviceUid: number;
  readonly #add: AddEntry;
  /** The first path of each shared pack. */
  readonly #packs = new Map<string, BytePath>();
  #sparseBytes = 0;

  constructor(state: CapturedState, serviceUid: number, add: AddEntry) {
    this.#state = state;
    this.#serviceUid = serviceUid;
    this.#add = add;
  }

  async copy(dataDir: string): Promise<void> {
    for (const name of BACKED_UP_FOLDER_MODES.keys()) await this.#copyPath(joinBytePath(dataDir, name), name);
  }

  async #copyPath(source: Buffer, path: BytePath): Promise<void> {
    const found = ignoreErrnoCodes(CHANGED, () => lstatSync(source));
    if (!found || !belongsInBackup(this.#state, path, found)) return;
    const isMoved = found.isSymbolicLink() && this.#isMovedFolder(source, path);
    if (path.length > MAX_ENTRY_PATH_BYTES) return this.#leaveOut(path);
    if (found.isSymbolicLink() && !isMoved) return this.#copySymlink(source, path, found);
    // Sockets, pipes and an overlay's marks for deleted files hold no data.
    if (!(found.isFile() || found.isDirectory() || isMoved)) return;
    const fd = ignoreErrnoCodes(CHANGED, () =>
      openSync(source, O_RDONLY | O_NONBLOCK | (isMoved ? O_DIRECTORY : O_NOFOLLOW)),
    );
    if (fd === undefined) return;
    try {
      const file = { fd, stats: fstatSync(fd) };
      if (file.stats.isDirectory()) await this.#copyFolder(file, path);
      else if (file.stats.isFile()) await this.#copyFile(file, path);
    } finally {
      closeSync(fd);
    }
  }

  /** Whether an admin has put a folder such as `logs` or `launcher/mirrors` on another disk. */
  #isMovedFolder(source: Buffer, path: BytePath): boolean {
    const target = path.split("/").length <= 2 ? ignoreErrnoCodes(CHANGED, () => statSync(source)) : undefined;
    return target?.isDirectory() === true && target.uid === this.#serviceUid;
  }

  #leaveOut(path: BytePath): void {
    if (this.leftOut.length < MAX_LISTED_PATHS) this.leftOut.push(latin1ToUtf8(path).slice(0, 300));
  }

  async #copySymlink(source: Buffer, path: BytePath, stats: Stats): Promise<void> {
    if (!isWorkspaceOrSessionPath(path)) return this.#leaveOut(path);
    const target = ignoreErrnoCodes(CHANGED, () => readlinkSync(source, "latin1"));
    if (target) await this.#add({ ...toEntry(path, "symlink", stats), target });
  }

  async #copyFolder({ fd, stats }: OpenFile, path: BytePath): Promise<void> {
    await this.#add(toEntry(path, "directory", stats));
    if (BACKED_UP_FOLDER_MODES.has(path)) await this.#copyCaptured(path);
    const folder = `/proc/self/fd/${fd}`;
    for (const name of inCopyOrder(readdirSync(folder, "latin1")))
      await this.#copyPath(joinBytePath(folder, name), `${path}/${name}`);
  }

  async #copyCaptured(folder: string): Promise<void> {
    for (const [path, file] of this.#state.files) {
      if (!path.startsWith(`${folder}/`)) continue;
      const refuse = (): never => {
        throw new AgentboxError("wrong_state", `${path} was cut short while it was being copied; try again.`);
      };
      await this.#add(toEntry(path, "file", file.stats), readChunks(file, refuse));
    }
  }

  async #copyFile(file: OpenFile, path: BytePath): Promise<void> {
    const { dev, ino, size, nlink } = file.stats;
    if (isWorkspaceOrSessionPath(path) && isMostlyHoles(file.stats)) {
      if (this.#sparseBytes + size > MAX_SPARSE_BYTES) return this.#leaveOut(path);
      this.#sparseBytes += size;
    }
    if (nlink > 1 && mayBeHardLink(path)) {
      const key = `${dev} ${ino} ${size} ${path.slice(path.lastIndexOf("/"))}`;
      const target = this.#packs.get(key);
      if (target) return this.#add({ ...toEntry(path, "link", file.stats), target });
      this.#packs.set(key, path);
    }
    const entry = toEntry(path, "file", file.stats);
    // Only a working agent's own file shrinks, and the backup must not fail for that.
    if (size > CHUNK_BYTES) return this.#add(entry, readChunks(file, Buffer.alloc));
    const content = readChunk(file.fd, 0, size);
    return this.#add({ ...entry, size: content.length }, content);
  }
}
