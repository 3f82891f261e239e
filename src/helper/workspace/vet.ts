import { join } from "node:path";
import type { BytePath } from "../files.js";
import type { Git } from "../git/git.js";
import { listIndex, listTree, setEntries } from "../git/objects.js";

/** Loosely, any name that some file system takes for `.git`, `.gitmodules` or `.gitattributes`. */
function isSuspect(path: BytePath): boolean {
  return /\.git|~\d/i.test(path.replace(/[\x80-\xff]/g, ""));
}

/**
 * Which of these staged paths would make `git fsck` refuse the whole commit. Git is asked, so that its rules are not
 * copied here: each suspect gets a folder of its own in a trial tree, and a faulty object gives its folder away.
 */
export async function findUnsafe(git: Git, staged: BytePath[], scratch: string): Promise<BytePath[]> {
  const suspects = staged.filter(isSuspect);
  if (suspects.length === 0) return [];
  const index = await listIndex(git);
  const trial = git.with({ index: join(scratch, "trial-index") });
  const entries = suspects.flatMap((path, n) => {
    const entry = index.get(path);
    return entry ? [{ ...entry, path: `${n}/${path}` }] : [];
  });
  await setEntries(trial, entries);
  const tree = await trial.text(["write-tree"]);
  // Without --full it checks loose objects only, and those are the new ones.
  const { ok, stderr } = await trial.attempt(["fsck", "--no-full", "--strict", "--no-dangling", tree]);
  if (ok) return [];
  const faulty = new Set([...stderr.matchAll(/^error in \w+ ([0-9a-f]+):/gm)].map(([, id]) => id));
  const listed = await listTree(trial, tree, "-t");
  const unsafe = new Set(listed.filter(({ id }) => faulty.has(id)).map(({ path }) => Number.parseInt(path, 10)));
  return suspects.filter((_, n) => unsafe.has(n));
}
