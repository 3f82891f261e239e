import {
  chmodSync,
  closeSync,
  lchownSync,
  linkSync,
  lutimesSync,
  mkdirSync,
  openSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { joinBytePath, latin1ToBuffer } from "../helper/fs-and-paths.js";
import { hasErrnoCode } from "../util/errors.js";
import { type ArchiveEntry, BACKED_UP_FOLDER_MODES, type OwnerIds } from "./archive-format.js";
import { damagedBackupError, readArchive } from "./archive-reader.js";

/** Who an entry belongs to on this host. Undefined leaves it to the user who restores. */
export type EntryOwnerLookup = (entry: ArchiveEntry) => OwnerIds | undefined;

/** Unpacks a backup into an empty folder that no other user can enter. It overwrites nothing, and follows no link. */
export async function unpackArchive(
  file: string,
  into: string,
  ownerOf: EntryOwnerLookup,
  signal: AbortSignal,
): Promise<void> {
  const setAttributes = (entry: ArchiveEntry): void => {
    const path = joinBytePath(into, entry.path);
    const owner = ownerOf(entry);
    if (owner) lchownSync(path, owner.uid, owner.gid);
    if (entry.type !== "symlink") chmodSync(path, BACKED_UP_FOLDER_MODES.get(entry.path) ?? entry.mode);
    lutimesSync(path, entry.mtime, entry.mtime);
  };
  const create = async (entry: ArchiveEntry, content: AsyncIterable<Buffer>): Promise<void> => {
    const { type, target = "" } = entry;
    const path = joinBytePath(into, entry.path);
    if (type === "directory") return mkdirSync(path, 0o700);
    if (type === "link") return linkSync(joinBytePath(into, target), path);
    if (type === "symlink") symlinkSync(latin1ToBuffer(target), path);
    else {
      const fd = openSync(path, "wx", 0o600);
      try {
        for await (const chunk of content) writeFileSync(fd, chunk);
      } finally {
        closeSync(fd);
      }
    }
    setAttributes(entry);
  };
  const visit = (entry: ArchiveEntry, content: AsyncIterable<Buffer>): Promise<void> =>
    create(entry, content).catch((cause) => {
      if (!hasErrnoCode(cause, "EEXIST", "ENOENT", "ENOTDIR")) throw cause;
      throw damagedBackupError(file, `${JSON.stringify(entry.path.slice(0, 200))} conflicts with another entry`, cause);
    });
  // A folder gets its own mode and time last, since it may be read-only.
  await readArchive(file, signal, { visit, leave: setAttributes });
}
