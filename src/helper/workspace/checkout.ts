import { mkdirSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { Git } from "../git/git.js";
import { openStore } from "../git/git-dir.js";
import { type Entry, GITLINK_MODE, listIndex, listObjects, listTree, setEntries, updateIndex } from "../git/objects.js";
import { removeTrees } from "../program.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { makeAgentGitDir } from "./agent-git-dir.js";
import { diskBytes } from "./measure.js";
import { emptyScratch, type RunDir, runDirOf, writeFileless } from "./run-dir.js";
import { scrub } from "./scrub.js";
import { settle } from "./settle.js";
import { listSetupSources, setFileTimes } from "./setup-files.js";
import { listSubmoduleFiles, withLfsContent } from "./view.js";

/** Many checkouts may run at once, and the file system soon becomes the limit. */
const MAX_WORKERS = 4;

/** Git's workers remove what they could not finish and do not say why, so only a repeat without them shows a full disk. */
async function writeFiles(git: Git): Promise<void> {
  const args = ["checkout-index", "--all", "--force", "--index"];
  const config = { "checkout.workers": String(Math.min(availableParallelism(), MAX_WORKERS)) };
  if (!(await git.with({ config }).attempt(args)).ok) await git.text(args);
}

/** Keeps the files that are already right, and their entries in the index. */
async function reuse(git: Git, run: RunDir, files: Entry[]): Promise<void> {
  const old = await listIndex(git);
  const same = files.filter(({ path, id, mode }) => old.get(path)?.id === id && old.get(path)?.mode === mode);
  mkdirSync(run.scratch, { recursive: true });
  scrub(run, new Set(same.map(({ path }) => path)));
  await emptyScratch(run);
  for (const path of [run.swept, run.submoduleIndex, run.fileless, run.unsettled, run.scratch]) {
    rmSync(path, { recursive: true, force: true });
  }
  await updateIndex(
    git,
    ["--force-remove"],
    [...old.values()].filter(({ absent }) => absent).map(({ path }) => path),
  );
}

/**
 * Makes the workspace as the uid that will work in it, since a later chown would void the index's stat data.
 * With `reuse` it starts from a used one, and is not safe to repeat after being killed.
 */
export async function checkout(request: StepRequest<"checkout">, tmp: string): Promise<StepResult<"checkout">> {
  const { store, commit } = request;
  const run = runDirOf(request.runDir);
  const objects = openStore(join(tmp, "store.git"), store, commit);
  const git = objects.with({ workTree: run.workspace, index: run.index });
  const readTree = (): Promise<string> => git.text(["read-tree", "--reset", commit]);
  if (!request.reuse) {
    await removeTrees(...Object.values(run), `${run.index}.lock`, `${run.submoduleIndex}.lock`);
    mkdirSync(run.workspace);
  }
  const [listed, entries] = await Promise.all([
    listObjects(objects, [`${commit}^{tree}`], "--quiet"),
    listTree(objects, commit),
    !request.reuse && readTree(),
  ]);
  const missing = new Set(listed.missing);
  const shown = withLfsContent(entries, store.lfs);
  const files = shown.filter(({ id, mode }) => mode !== GITLINK_MODE && !missing.has(id));
  if (request.reuse) {
    await reuse(objects.with({ index: run.index, workTree: tmp }), run, files);
    await readTree();
  }

  const isFilledIn = (_: Entry, n: number): boolean => shown[n]?.id !== entries[n]?.id;
  const links = entries.filter(({ mode }) => mode === GITLINK_MODE);
  const absent = entries.filter(({ id }) => missing.has(id)).map((entry) => ({ ...entry, absent: true }));
  writeFileless(run, [...links, ...absent]);
  await setEntries(git, shown.filter(isFilledIn));
  // What a partial clone lacks is neither checked out nor taken for deleted.
  await updateIndex(
    git,
    ["--skip-worktree"],
    absent.map(({ path }) => path),
  );
  await writeFiles(git);
  const inner = withLfsContent(await listSubmoduleFiles(objects, links), store.lfs);
  if (inner.length > 0) {
    await setEntries(git.with({ index: run.submoduleIndex }), inner);
    await writeFiles(git.with({ index: run.submoduleIndex }));
  }
  const { setupDir } = request;
  if (setupDir) {
    const sources = setupDir === request.runDir ? undefined : await listSetupSources(objects, setupDir);
    setFileTimes(run.workspace, [...files, ...inner], ({ path, id }) => !sources || sources.get(path)?.id === id);
  }

  await settle(run, files.length, request);
  if (request.reuse || setupDir || inner.length > 0)
    await git.text(["update-index", "-q", "--ignore-submodules", "--refresh", "--force-write-index"]);
  await makeAgentGitDir(git, run, request, entries.filter(isFilledIn));
  return { files: files.length, bytes: request.inBackground ? await diskBytes(request.runDir) : 0 };
}
