import { StepError } from "../errors.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { HEADS, readBranches } from "./branches.js";
import { mergeTest } from "./merged.js";
import { reopenToWrite } from "./open.js";
import { commitNamed } from "./resolve.js";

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
  if (!force && !(await mergeTest(request, tmp).then((isMerged) => isMerged(commit)))) {
    throw new StepError("wrong_state", `${branch} is not merged; merge it first, or use force to discard its work.`);
  }
  await writer.text(["update-ref", "--no-deref", "-d", HEADS + branch, commit]);
  return { commit };
}
