import { StepError } from "../errors.js";
import type { Git } from "../git/git.js";
import type { StepRequest, StepResult } from "../protocol.js";
import { HEADS, readBranches } from "./branches.js";
import { reopenToWrite } from "./open.js";
import { commitNamed } from "./resolve.js";

/** Whether the HEAD of any worktree, or a branch that is not an agent's, contains the commit. */
async function isMerged(repo: Git, commit: string): Promise<boolean> {
  const worktrees = await repo.records(["worktree", "list", "--porcelain", "-z"]);
  const heads = worktrees.flatMap((line) => /^HEAD (?!0+$)([0-9a-f]+)$/.exec(line)?.[1] ?? []);
  const own = [...heads, "--exclude=agent/*", "--exclude=agent-*", "--branches"];
  return (await repo.text(["rev-list", "--max-count=1", commit, "--not", ...own])) === "";
}

export async function deleteBranch(
  request: StepRequest<"delete-branch">,
  tmp: string,
): Promise<StepResult<"delete-branch">> {
  const { branch, force } = request;
  const { reader, writer } = reopenToWrite(request, tmp);
  const { tips, inUse } = await readBranches(reader);
  const commit = tips.has(branch) && (await commitNamed(reader, HEADS + branch));
  if (!commit) return {};
  if (inUse.has(branch)) {
    throw new StepError("wrong_state", `${branch} is checked out; switch to another branch first.`);
  }
  if (!force && !(await isMerged(reader, commit))) {
    throw new StepError("wrong_state", `${branch} is not merged; merge it first, or use force to discard its work.`);
  }
  await writer.text(["update-ref", "--no-deref", "-d", HEADS + branch, commit]);
  return { commit };
}
