import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { asLines, type Git, IDENTITY } from "../git/git.js";
import { makeGitDir, openStore } from "../git/git-dir.js";
import { listIndex, listObjects, updateIndex } from "../git/objects.js";
import { removeTrees } from "../program.js";
import type { StepRequest, StepResult } from "../protocol.js";
import { BUILT_IN_IGNORES } from "./ignore.js";
import { makeMountPoints } from "./mount-points.js";
import { copyIndex, type RunDir, runDirOf } from "./run-dir.js";

const AGENT_CONFIG = `[user]\n\tname = ${IDENTITY.name}\n\temail = ${IDENTITY.email}\n[gc]\n\tauto = 0\n`;

/** Marks the files that a partial clone lacks, so that they are neither checked out nor taken for deleted. */
async function skipAbsent(git: Git, missing: Set<string>): Promise<void> {
  if (missing.size === 0) return;
  const absent = [...(await listIndex(git)).values()].filter(({ id }) => missing.has(id)).map(({ path }) => path);
  await updateIndex(git, ["--skip-worktree"], absent);
}

/** A `.git` for the agent's own use. Nothing of ours ever reads it. */
function makeAgentGitDir(run: RunDir, { store, commit, branch }: StepRequest<"checkout">): void {
  const gitDir = join(run.workspace, ".git");
  const head = branch ? `ref: refs/heads/${branch}` : commit;
  makeGitDir(gitDir, { like: commit, shallow: store.shallow, head, bare: false, config: AGENT_CONFIG });
  writeFileSync(join(gitDir, "objects/info/alternates"), asLines(store.objects));
  writeFileSync(join(gitDir, "info/exclude"), asLines(BUILT_IN_IGNORES));
  copyIndex(run.index, join(gitDir, "index"));
  if (!branch) return;
  const ref = join(gitDir, "refs/heads", branch);
  mkdirSync(dirname(ref), { recursive: true });
  writeFileSync(ref, `${commit}\n`);
}

/** Makes the workspace as the uid that will work in it, since a later chown would void the index's stat data. */
export async function checkout(request: StepRequest<"checkout">, tmp: string): Promise<StepResult<"checkout">> {
  const { store, commit } = request;
  const run = runDirOf(request.runDir);
  await removeTrees(...Object.values(run), `${run.index}.lock`);
  mkdirSync(run.workspace);
  const git = openStore(join(tmp, "store.git"), store, commit).with({ workTree: run.workspace, index: run.index });
  const [{ missing }] = await Promise.all([listObjects(git, [`${commit}^{tree}`]), git.text(["read-tree", commit])]);
  await skipAbsent(git, new Set(missing));
  await git.text(["checkout-index", "--all", "--index"]);
  makeAgentGitDir(run, request);
  const submodules = [...(await listIndex(git)).values()]
    .filter(({ mode }) => mode === "160000")
    .map(({ path }) => path);
  return { mountPoints: makeMountPoints(run.workspace, request.mountPoints ?? [], new Set(submodules)) };
}
