import { hasCode } from "../../../contract/errors.js";
import { needsPublishing } from "../../../contract/next-step-advice.js";
import type { BatchRequest } from "../../../contract/public/batch.js";
import type { PublishRequest } from "../../../contract/public/requests.js";
import { sha256OfJson } from "../../../util/digest.js";
import { readContributions } from "../../merging/contributions.js";
import type { IntegrationCandidate, IntegrationPlan } from "../../store/integration-records.js";
import type { Batch } from "../../store/records.js";
import type { AdmissionDeps } from "../../tasks/validate-and-start.js";

/** A hash of all that an outcome depends on. The order is not part of it, since that follows from the last outcome. */
export function hashIntegrationInputs(
  { tokenBudget, maxCostUsd }: Pick<Batch, "tokenBudget" | "maxCostUsd">,
  { target, excluded, repair }: IntegrationPlan,
  candidates: IntegrationCandidate[],
): string {
  const work = candidates.map(({ id, contribution: { base, tip }, check }) => `${id} ${base} ${tip} ${check}`);
  const leftOut = excluded.map(({ handle, reason }) => `${handle} ${reason}`);
  return sha256OfJson(target.base, work.sort(), leftOut.sort(), repair, tokenBudget, maxCostUsd);
}

/** Whether a batch that has ended, and whose tasks have not changed, may get a better outcome from another integration. */
export function shouldIntegrateAgain({ state, options, integration }: Batch, request: PublishRequest): boolean {
  if (state === "cancelled") return false;
  const asksMore = (request.push && !options.push) || (request.pull_request && !options.pull_request);
  if (asksMore || !integration || needsPublishing(integration)) return true;
  return integration.left_out.some(({ reason }) => reason === "checks_not_run" || reason === "merge_failed");
}

/**
 * Whether a batch's integration has been outdated by its user, who has deleted its branch, committed on a task's, or
 * changed a ceiling. The store knows nothing of the first two, so the repository is asked.
 */
export async function isIntegrationOutdated(
  deps: AdmissionDeps,
  id: string,
  request: BatchRequest,
  signal: AbortSignal,
): Promise<boolean> {
  const { store, launcher } = deps;
  const [batch, record] = [store.batches.find(id), store.integrations.find(id)];
  if (!request.integrate || !batch?.integration || !record?.ended?.digest) return false;
  if (batch.state === "running" || batch.state === "cancelled") return false;
  const { user, plan, ended } = record;
  const { branch, included } = batch.integration;
  const { repository, base: onto } = plan.target;
  // After a cleanup the user is done with this work, and another integration would only lack it.
  if (included.some(({ handle = "" }) => !isOpen(deps, handle))) return false;
  const ceilings = {
    tokenBudget: request.batch_token_budget ?? batch.tokenBudget,
    maxCostUsd: request.batch_max_cost_usd ?? batch.maxCostUsd,
  };
  // A mirror's branches are not the user's, and one that a forge has deleted after a merge must not be pushed again.
  const question = branch && !repository.mirror && { user, path: repository.work_tree, ref: "HEAD", branch };
  const tasks = plan.candidates.map(({ id: handle }) => ({ handle }));
  if (tasks.some(({ handle }) => !store.conversations.find(handle))) return false;
  try {
    const [work, found] = await Promise.all([
      readContributions(deps, { user, repository, onto }, tasks, signal),
      question ? launcher("resolve_repo", question, signal) : undefined,
    ]);
    const present = plan.candidates.map((each, at) => ({ ...each, contribution: work[at] ?? each.contribution }));
    return (found && !found.branch_tip) || hashIntegrationInputs(ceilings, plan, present) !== ended.digest;
  } catch (error) {
    // The last result can be shown without its repository.
    if (hasCode(error, "repository_refused", "repository")) return false;
    throw error;
  }
}

function isOpen({ store }: AdmissionDeps, handle: string): boolean {
  const conversation = store.conversations.find(handle);
  return conversation !== undefined && conversation.closedAt === undefined;
}
