import { realpathSync } from "node:fs";
import { join } from "node:path";
import { lstatIfPresent } from "../files.js";
import { asLines, type Git } from "../git/git.js";
import { describeObjects, type Entry, listIndex, updateIndex } from "../git/objects.js";
import type { LfsBlobsByPointer } from "../step-types.js";
import type { Source } from "./submodules.js";

const MAX_POINTER_BYTES = 1024;
const POINTER =
  /^version https:\/\/git-lfs\.github\.com\/spec\/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize ([1-9]\d*)\s*$/;

interface Pointer {
  id: string;
  /** Under `lfs/objects`. */
  path: string;
  size: number;
}

async function readPointers(git: Git, entries: Entry[]): Promise<Pointer[]> {
  const ids = new Set(entries.filter(({ mode }) => mode.startsWith("100")).map(({ id }) => id));
  const small = (await describeObjects(git, [...ids])).filter(({ size }) => size < MAX_POINTER_BYTES);
  const batch = await git.text(["cat-file", "--batch"], asLines(small.map(({ id }) => id)));
  let at = 0;
  return small.flatMap(({ id, size }) => {
    const start = batch.indexOf("\n", at) + 1;
    at = start + size + 1;
    const [, oid, bytes] = POINTER.exec(batch.slice(start, start + size)) ?? [];
    return oid ? [{ id, path: `${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`, size: Number(bytes) }] : [];
  });
}

/** Stores the LFS files that the user has as blobs, adds them to `files`, and says whether any is lacking. */
export async function copyLfsFiles(
  { git, place }: Source,
  entries: Entry[],
  store: Git,
  files: LfsBlobsByPointer,
): Promise<boolean> {
  const workTree = join(place.common_dir, "lfs/objects");
  const pointers = (await readPointers(git, entries)).filter(({ id }) => !files[id]);
  const local = pointers.filter(({ path, size }) => {
    const file = join(workTree, path);
    const stats = lstatIfPresent(file);
    return stats?.isFile() && stats.size === size && realpathSync(file) === join(realpathSync(workTree), path);
  });
  if (local.length > 0) {
    // With no threshold, git streams every file straight into a pack.
    const config = { "core.bigFileThreshold": "0", "pack.compression": "1" };
    const writer = store.with({ workTree, index: join(git.place.gitDir, "lfs-index"), config });
    await updateIndex(
      writer,
      ["--add"],
      local.map(({ path }) => path),
    );
    const stored = await listIndex(writer);
    for (const { id, path } of local) files[id] = stored.get(path)?.id;
  }
  return local.length < pointers.length;
}
