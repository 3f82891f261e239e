import { join } from "node:path";
import { type BytePath, lstatIfPresent, parentFolders } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import {
  entryPaths,
  GITLINK_MODE,
  type GitEntry,
  listIndexEntries,
  listModifiedFiles,
  listTreeFiles,
  readFilterAttributes,
  readObjectInfo,
  setIndexEntries,
} from "../git/plumbing-commands.js";
import type { LfsBlobsByPointer } from "../step-types.js";
import type { LeftOutPath } from "./left-out-paths.js";
import { copyGitIndex, type RunDirPaths } from "./run-dir.js";

// A workspace shows more than its commit holds: the files of submodules, and LFS files in place of their pointers.

export function withLfsContent(entries: GitEntry[], lfs: LfsBlobsByPointer): GitEntry[] {
  if (Object.keys(lfs).length === 0) return entries;
  return entries.map((entry) => ({ ...entry, id: (entry.mode.startsWith("100") && lfs[entry.id]) || entry.id }));
}

/** The files of the submodules that the object stores hold, at any depth, with paths from the workspace's root. */
export async function listSubmoduleFiles(git: Git, entries: GitEntry[]): Promise<GitEntry[]> {
  const files: GitEntry[][] = [];
  for (const link of entries.filter(({ mode }) => mode === GITLINK_MODE)) {
    const listed = await listTreeFiles(git, link.id).catch(() => []);
    const inner = listed.map((entry) => ({ ...entry, path: `${link.path}/${entry.path}` }));
    const ids = inner.map(({ id }) => id);
    const present = new Set((await readObjectInfo(git, ids)).map(({ id }) => id));
    files.push(
      inner.filter(({ id, mode }) => mode !== GITLINK_MODE && present.has(id)),
      await listSubmoduleFiles(git, inner),
    );
  }
  return files.flat();
}

/** The paths that changed inside submodules. `checkedOut` names the submodules whose files were checked out. */
export async function findSubmoduleChanges(
  git: Git,
  run: RunDirPaths,
  withoutFiles: Map<BytePath, GitEntry>,
  ignoreFlags: string[],
): Promise<{ checkedOut: Set<BytePath>; leftOut: LeftOutPath[] }> {
  if (!lstatIfPresent(run.submoduleIndex)) return { checkedOut: new Set(), leftOut: [] };
  const index = join(run.scratch, "submodule-index");
  copyGitIndex(run.submoduleIndex, index);
  const inner = git.with({ index });
  const enclosingSubmodules = (path: BytePath): BytePath[] =>
    parentFolders(path).filter((folder) => withoutFiles.has(folder));
  const checkedOut = new Set([...(await listIndexEntries(inner)).keys()].flatMap(enclosingSubmodules));
  await inner.tryRun(["update-index", "-q", "--refresh"]);
  const [touched, added] = await Promise.all([
    listModifiedFiles(inner),
    inner.records(["ls-files", "--others", "-z", ...ignoreFlags]),
  ]);
  const paths = [
    ...touched.keys(),
    ...added.filter((path) => enclosingSubmodules(path).some((folder) => checkedOut.has(folder))),
  ];
  return { checkedOut, leftOut: paths.map((path) => ({ path, reason: "in_submodule" })) };
}

/** Turns LFS files whose content is unchanged back into pointers, also where they were moved. Returns their paths. */
export async function restoreLfsPointers(git: Git, parent: string, lfs: LfsBlobsByPointer): Promise<Set<BytePath>> {
  const pointers = new Map(Object.entries(lfs).map(([pointer, content]) => [content, pointer]));
  if (pointers.size === 0) return new Set();
  const known = [...(await listIndexEntries(git)).values()].filter(
    ({ id, mode }) => pointers.has(id) && mode.startsWith("100"),
  );
  const before = new Map((await listTreeFiles(git, parent)).map(({ path, id }) => [path, id]));
  const filters = await readFilterAttributes(git, entryPaths(known));
  const restored = known.flatMap((entry) => {
    const old = before.get(entry.path) ?? "";
    if (lfs[old] === entry.id) return [{ ...entry, id: old }];
    return old !== entry.id && filters.get(entry.path) === "lfs"
      ? [{ ...entry, id: pointers.get(entry.id) ?? entry.id }]
      : [];
  });
  await setIndexEntries(git, restored);
  return new Set(restored.map(({ path }) => path));
}
