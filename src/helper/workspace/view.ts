import { join } from "node:path";
import { type BytePath, lstatIfPresent } from "../files.js";
import type { Git } from "../git/git.js";
import {
  describeObjects,
  type Entry,
  filtersOf,
  GITLINK_MODE,
  listIndex,
  listTouched,
  listTree,
  setEntries,
} from "../git/objects.js";
import type { LfsBlobsByPointer } from "../step-types.js";
import type { Omission } from "./left-out.js";
import { copyIndex, type RunDir } from "./run-dir.js";

// A workspace shows more than its commit holds: the files of submodules, and LFS files in place of their pointers.

export function foldersOf(path: BytePath): BytePath[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

export function withLfsContent(entries: Entry[], lfs: LfsBlobsByPointer): Entry[] {
  if (Object.keys(lfs).length === 0) return entries;
  return entries.map((entry) => ({ ...entry, id: (entry.mode.startsWith("100") && lfs[entry.id]) || entry.id }));
}

/** The files of those submodules that the store has, at any depth, by their path from the top. */
export async function listSubmoduleFiles(git: Git, entries: Entry[]): Promise<Entry[]> {
  const files: Entry[][] = [];
  for (const link of entries.filter(({ mode }) => mode === GITLINK_MODE)) {
    const listed = await listTree(git, link.id).catch(() => []);
    const inner = listed.map((entry) => ({ ...entry, path: `${link.path}/${entry.path}` }));
    const ids = inner.map(({ id }) => id);
    const held = new Set((await describeObjects(git, ids)).map(({ id }) => id));
    files.push(
      inner.filter(({ id, mode }) => mode !== GITLINK_MODE && held.has(id)),
      await listSubmoduleFiles(git, inner),
    );
  }
  return files.flat();
}

/** What was changed, added or deleted in submodules that had their files, and which submodules those are. */
export async function surveySubmodules(
  git: Git,
  run: RunDir,
  fileless: Map<BytePath, Entry>,
  ignoreFlags: string[],
): Promise<{ filled: Set<BytePath>; omissions: Omission[] }> {
  if (!lstatIfPresent(run.submoduleIndex)) return { filled: new Set(), omissions: [] };
  const index = join(run.scratch, "submodule-index");
  copyIndex(run.submoduleIndex, index);
  const inner = git.with({ index });
  const submoduleOf = (path: BytePath): BytePath[] => foldersOf(path).filter((folder) => fileless.has(folder));
  const filled = new Set([...(await listIndex(inner)).keys()].flatMap(submoduleOf));
  await inner.attempt(["update-index", "-q", "--refresh"]);
  const [touched, added] = await Promise.all([
    listTouched(inner),
    inner.records(["ls-files", "--others", "-z", ...ignoreFlags]),
  ]);
  const paths = [...touched.keys(), ...added.filter((path) => submoduleOf(path).some((folder) => filled.has(folder)))];
  return { filled, omissions: paths.map((path) => ({ path, reason: "in_submodule" })) };
}

/** Turns LFS files whose content is unchanged back into pointers, also where they were moved. Gives their paths. */
export async function restorePointers(git: Git, parent: string, lfs: LfsBlobsByPointer): Promise<Set<BytePath>> {
  const pointers = new Map(Object.entries(lfs).map(([pointer, content]) => [content, pointer]));
  if (pointers.size === 0) return new Set();
  const known = [...(await listIndex(git)).values()].filter(
    ({ id, mode }) => pointers.has(id) && mode.startsWith("100"),
  );
  const before = new Map((await listTree(git, parent)).map(({ path, id }) => [path, id]));
  const filters = await filtersOf(
    git,
    known.map(({ path }) => path),
  );
  const restored = known.flatMap((entry) => {
    const old = before.get(entry.path) ?? "";
    if (lfs[old] === entry.id) return [{ ...entry, id: old }];
    return old !== entry.id && filters.get(entry.path) === "lfs"
      ? [{ ...entry, id: pointers.get(entry.id) ?? entry.id }]
      : [];
  });
  await setEntries(git, restored);
  return new Set(restored.map(({ path }) => path));
}
