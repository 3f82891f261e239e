import type { CommitFile } from "../../contract/launcher-api.js";
import type { Git } from "../git/git.js";

const MAX_FILE_BYTES = 128 * 1024;
/** Windows PowerShell writes UTF-16, with one of these first. */
const MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

/** A link or a submodule is never followed, and a path through one names nothing. */
async function readFile(git: Git, commit: string, path: string): Promise<CommitFile | undefined> {
  const listing = await git.attempt(["--literal-pathspecs", "ls-tree", "--full-tree", "-z", commit, "--", path]);
  const [, mode, id] = /^(\d+) \w+ ([0-9a-f]+)\t/.exec(listing.stdout.toString()) ?? [];
  if (!id) return undefined;
  if (!mode?.startsWith("100")) return { problem: "is not a regular file" };
  const size = await git.attempt(["cat-file", "-s", id]);
  if (!size.ok) return { problem: "has not been fetched into this partial clone" };
  if (Number(size.stdout) > MAX_FILE_BYTES) return { problem: `is over ${MAX_FILE_BYTES / 1024} KiB` };
  const { stdout } = await git.head(["cat-file", "blob", id], MAX_FILE_BYTES + 1);
  try {
    return { text: new TextDecoder(MARKS[stdout.toString("hex", 0, 2)] ?? "utf-8", { fatal: true }).decode(stdout) };
  } catch {
    return { problem: "is not UTF-8 or UTF-16 text" };
  }
}

/** Small text files of a commit, by path. One that does not exist is left out. */
export async function readFiles(git: Git, commit: string, paths: string[]): Promise<Record<string, CommitFile>> {
  const found = await Promise.all(paths.map(async (path) => [path, await readFile(git, commit, path)]));
  return Object.fromEntries(found.filter(([, file]) => file));
}
