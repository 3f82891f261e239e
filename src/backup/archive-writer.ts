import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { constants, createGzip } from "node:zlib";
import { type Header, pack } from "tar-stream";
import { latin1ToBuffer } from "../helper/fs-and-paths.js";
import { type ArchiveEntry, PAX_HEX_LINK_TARGET_KEY, PAX_HEX_NAME_KEY } from "./archive-format.js";

/** The largest number in tar's own field. Directory services give out larger uids. */
const MAX_TAR_ID = 0o7777777;
/** tar-stream takes a mode of 0 for a missing one, and drops this bit. */
const ABOVE_MODE_BITS = 0o10000;

export type AddEntry = (entry: ArchiveEntry, content?: Buffer | Iterable<Buffer>) => Promise<void>;

function toHeader({
  path,
  target = "",
  type,
  mode,
  mtime,
  size,
  uid,
  gid,
}: ArchiveEntry): Partial<Header> & { name: string } {
  const [name, linkname] = [latin1ToBuffer(path), latin1ToBuffer(target)];
  const pax = {
    ...(!isUtf8(name) && { [PAX_HEX_NAME_KEY]: name.toString("hex") }),
    ...(!isUtf8(linkname) && { [PAX_HEX_LINK_TARGET_KEY]: linkname.toString("hex") }),
    ...(Math.max(uid, gid) > MAX_TAR_ID && { uid, gid }),
  };
  return {
    name: name.toString(),
    type,
    size,
    uid,
    gid,
    mode: mode | ABOVE_MODE_BITS,
    // An agent can give a file any time, and tar has none before 1970.
    mtime: new Date(Math.max(0, mtime.getTime() || 0)),
    ...(target && { linkname: linkname.toString() }),
    ...(Object.keys(pax).length > 0 && { pax }),
  };
}

/** Writes the entries that `fill` adds to a new private file, and syncs it. Memory holds only a few chunks. */
export async function writeArchive(
  file: string,
  signal: AbortSignal,
  fill: (add: AddEntry) => Promise<void>,
): Promise<void> {
  const tar = pack();
  const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: 256 * 1024 });
  const output = createWriteStream(file, { flags: "wx", mode: 0o600, flush: true });
  const written = pipeline(tar as unknown as NodeJS.ReadableStream, gzip, output, { signal });
  const add: AddEntry = async (entry, content) => {
    const header = toHeader(entry);
    if (content === undefined || Buffer.isBuffer(content)) {
      await new Promise<void>((resolve, reject) => {
        const done = (error?: Error | null): void => (error ? reject(error) : resolve());
        (content ? tar.entry(header, content, done) : tar.entry(header, done)).on("error", () => {});
      });
    } else await pipeline(content, tar.entry(header) as unknown as NodeJS.WritableStream);
    // tar-stream waits for its reader only within a file's content, so a run of empty entries would pile up.
    while (gzip.writableNeedDrain) await once(gzip, "drain");
  };
  const filled = fill(add).then(
    () => tar.finalize(),
    (error) => tar.destroy(error),
  );
  // The first error is the pipeline's, and `fill` must have let go of its files before the caller goes on.
  await written.finally(() => filled);
}
