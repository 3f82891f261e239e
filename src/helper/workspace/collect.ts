import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Git } from "../git/git.js";
import { openStore } from "../git/git-dir.js";
import { listObjects, packInto } from "../git/objects.js";
import { reportFlags, review } from "../review/review.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { reportOmissions } from "./left-out.js";
import { makePatch, NO_PATCH } from "./patch.js";
import { restoreProtected } from "./protect.js";
import { copyIndex, emptyScratch, runDirOf } from "./run-dir.js";
import { hasSettled } from "./settle.js";
import { openSetupFiles } from "./setup-files.js";
import { stage } from "./stage.js";
import { survey } from "./survey.js";
import { sweep } from "./sweep.js";

async function storeCommit(git: Git, tree: string, request: StepRequest<"collect">): Promise<string> {
  const { parent, store } = request;
  const date = `@${Math.max(0, request.date)} +0000`;
  const dated = git.with({ env: { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date } });
  const message = Buffer.from(`${request.message.replaceAll("\0", "").trimEnd()}\n`);
  const commit = await dated.text(["commit-tree", "-p", parent, tree], message);
  await packInto(store.results, git, (await listObjects(git, [commit, `^${parent}`])).present);
  return commit;
}

async function commitFiles(request: StepRequest<"collect">): Promise<StepResult<"collect">> {
  const { parent, since = parent, protect = [], maxFileBytes } = request;
  const run = runDirOf(request.runDir);
  await emptyScratch(run);
  const swept = sweep(run, maxFileBytes);

  const store = openStore(join(run.scratch, "store.git"), request.store, parent);
  const index = join(run.scratch, "index");
  copyIndex(run.index, index, await hasSettled(run));
  // This index does not outlast the step, so its checksum is not worth computing.
  const git = store.with({ workTree: run.workspace, index, config: { "index.skipHash": "true" } });
  const found = await survey(git, run, maxFileBytes, openSetupFiles(request.setupDir));
  const staged = await stage(git, found, run.scratch, { parent, lfs: request.store.lfs });
  const [stagedTree, [parentTree = "", sinceTree = ""]] = await Promise.all([
    git.text(["write-tree", "--missing-ok"]),
    store.lines(["rev-parse", `${parent}^{tree}`, `${since}^{tree}`]),
  ]);
  const { tree, restored, warnings } = await restoreProtected(git, sinceTree, stagedTree, protect);

  const [commit, patch, findings] = await Promise.all([
    tree === parentTree ? undefined : storeCommit(store, tree, request),
    tree === sinceTree ? NO_PATCH : makePatch(store, sinceTree, tree, request.maxPatchBytes),
    tree === sinceTree ? {} : review(store, sinceTree, tree),
  ]);
  writeFileSync(request.patchFile, patch.text);
  if (request.binaryPatchFile) writeFileSync(request.binaryPatchFile, patch.binary);
  const leftOut = reportOmissions([...swept, ...found.omissions, ...staged.omissions]);
  return {
    commit,
    changes: patch.changes,
    diff_stat: patch.stat,
    flags: reportFlags({ ...findings, protected_restored: restored }),
    left_out: leftOut.listed,
    truncated: patch.cut || leftOut.cut,
    warnings: [...leftOut.warnings, ...staged.warnings, ...warnings],
  };
}

/** Turns the files as they lie into one commit. The agent's own `.git` plays no part. */
export async function collect(request: StepRequest<"collect">): Promise<StepResult<"collect">> {
  try {
    return await commitFiles(request);
  } catch (error) {
    // Or a collection that did not fit would keep the disk full.
    await emptyScratch(runDirOf(request.runDir)).catch(() => {});
    throw error;
  }
}
