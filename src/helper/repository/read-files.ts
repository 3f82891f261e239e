import type { CommitFile } from "../../contract/internal/launcher-api.js";
import { bytesOf } from "../files.js";
import { asLines, type Git } from "../git/git.js";
import { describeObjects, type Entry, treeEntry } from "../git/objects.js";

const MAX_FILE_BYTES = 128 * 1024;
const MAX_TOTAL_BYTES = 1536 * 1024;
/** Windows PowerShell writes UTF-16, with one of these first. */
const MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

function decode(bytes: Buffer): CommitFile {
  try {
    return { text: new TextDecoder(MARKS[bytes.toString("hex", 0, 2)] ?? "utf-8", { fatal: true }).decode(bytes) };
  } catch {
    return { problem: "is not UTF-8 or UTF-16 text" };
  }
}

/** Small text files, in the order given, for as long as they fit together. A link or a submodule is never followed. */
export async function readEntries(git: Git, entries: Entry[], maxFileBytes = MAX_FILE_BYTES): Promise<CommitFile[]> {
  const ids = entries.map(({ id }) => id);
  const sizes = new Map((await describeObjects(git, ids)).map(({ id, size }) => [id, size]));
  let leftBytes = MAX_TOTAL_BYTES;
  const problems = entries.map(({ id, mode }) => {
    const size = sizes.get(id);
    if (!mode.startsWith("100")) return "is not a regular file";
    if (size === undefined) return "has not been fetched into this partial clone";
    if (size > Math.min(maxFileBytes, leftBytes)) return `is over ${maxFileBytes / 1024} KiB`;
    leftBytes -= size;
    return undefined;
  });
  const wanted = ids.filter((_, n) => !problems[n]);
  const batch = wanted.length > 0 ? await git.text(["cat-file", "--batch"], asLines(wanted)) : "";
  let offset = 0;
  return ids.map((id, n) => {
    const problem = problems[n];
    if (problem) return { problem };
    const start = batch.indexOf("\n", offset) + 1;
    offset = start + (sizes.get(id) ?? 0) + 1;
    return decode(bytesOf(batch.slice(start, offset - 1)));
  });
}

/** Small text files of a commit, by path. One that does not exist, or lies behind a link, is left out. */
export async function readFiles(git: Git, commit: string, paths: string[]): Promise<Record<string, CommitFile>> {
  if (paths.length === 0) return {};
  const listing = await git.attempt(["--literal-pathspecs", "ls-tree", "--full-tree", "-z", commit, "--", ...paths]);
  const entries = listing.stdout.toString().split("\0").slice(0, -1).map(treeEntry);
  const files = await readEntries(git, entries);
  return Object.fromEntries(entries.map(({ path }, n) => [path, files[n] as CommitFile]));
}
