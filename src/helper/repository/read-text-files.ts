import type { FileTextOrProblem } from "../../contract/internal/launcher-api.js";
import { decodeText } from "../../util/decode-text.js";
import { latin1ToBuffer } from "../fs-and-paths.js";
import { type Git, joinWithNewlines } from "../git/git-runner.js";
import { type GitEntry, parseTreeRecord, readObjectInfo } from "../git/plumbing-commands.js";

const MAX_FILE_BYTES = 128 * 1024;
const MAX_TOTAL_BYTES = 1536 * 1024;

/** Reads small text files in order, up to a total size. A link or a submodule is never followed. */
export async function readTextBlobs(
  git: Git,
  entries: GitEntry[],
  maxFileBytes = MAX_FILE_BYTES,
): Promise<FileTextOrProblem[]> {
  const ids = entries.map(({ id }) => id);
  const sizes = new Map((await readObjectInfo(git, ids)).map(({ id, size }) => [id, size]));
  let leftBytes = MAX_TOTAL_BYTES;
  const problems = entries.map(({ id, mode }) => {
    const size = sizes.get(id);
    if (mode === "120000") return "is not a regular file but a symbolic link, which is never followed";
    if (!mode.startsWith("100")) return "is not a regular file";
    if (size === undefined) return "has not been fetched into this partial clone";
    if (size > Math.min(maxFileBytes, leftBytes)) return `is over ${maxFileBytes / 1024} KiB`;
    leftBytes -= size;
    return undefined;
  });
  const wanted = ids.filter((_, n) => !problems[n]);
  const batch = wanted.length > 0 ? await git.text(["cat-file", "--batch"], joinWithNewlines(wanted)) : "";
  let offset = 0;
  return ids.map((id, n) => {
    const problem = problems[n];
    if (problem) return { problem };
    const start = batch.indexOf("\n", offset) + 1;
    offset = start + (sizes.get(id) ?? 0) + 1;
    const text = decodeText(latin1ToBuffer(batch.slice(start, offset - 1)));
    return text === undefined ? { problem: "is not UTF-8 or UTF-16 text" } : { text };
  });
}

/** Small text files of a commit, by path. One that does not exist, or is behind a link, is left out. */
export async function readCommitTextFiles(
  git: Git,
  commit: string,
  paths: string[],
): Promise<Record<string, FileTextOrProblem>> {
  if (paths.length === 0) return {};
  const listing = await git.tryRun(["--literal-pathspecs", "ls-tree", "--full-tree", "-z", commit, "--", ...paths]);
  const entries = listing.stdout.toString().split("\0").slice(0, -1).map(parseTreeRecord);
  const files = await readTextBlobs(git, entries);
  return Object.fromEntries(entries.map(({ path }, n) => [path, files[n] as FileTextOrProblem]));
}
