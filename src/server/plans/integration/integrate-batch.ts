import type { Integration } from "../../../contract/public/integration.js";
import { withTaskRepository } from "../../lifecycle/task-repository.js";
import type { IntegrationPlan, IntegrationTarget } from "../../store/integration-records.js";
import type { Invocation } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import type { BatchContext, EndedBatchTask } from "../batch-context.js";
import { buildIntegrationResult } from "./describe-outcome.js";
import { IntegrationCheckRunner } from "./integration-check-runner.js";
import { runMergeQueue } from "./merge-queue.js";
import { type IntegrationSource, planIntegration, toIntegratedTask } from "./plan-integration.js";
import { publishIntegration } from "./publish-integration.js";
import { BatchQueueSteps } from "./queue-steps.js";
import { hashIntegrationInputs } from "./reintegration-rules.js";

/** The task whose base the batch is merged onto. A retry may have begun on a later commit than the others, so it is the newest. */
function findNewestRoot(store: Store, members: EndedBatchTask[]): Invocation {
  const buildsOnWork = new Set<string>();
  const hasWork = (handle: string): boolean => store.conversations.get(handle).tip !== undefined;
  for (const { handle, needs } of members) {
    if (needs.some((need) => buildsOnWork.has(need) || hasWork(need))) buildsOnWork.add(handle);
  }
  // A base of uncommitted changes is in the repository only once a task has delivered work on it.
  const roots = members.filter(({ handle }) => !buildsOnWork.has(handle) && hasWork(handle));
  return (roots.length > 0 ? roots : members.slice(0, 1))
    .map(({ handle }) => store.invocationsOf(handle)[0] as Invocation)
    .reduce((newest, root) => (root.createdAt > newest.createdAt ? root : newest));
}

function planForMembers(batch: BatchContext, members: EndedBatchTask[]): Promise<IntegrationPlan> {
  const { id, admission, call, shutdown } = batch;
  const { store } = admission;
  const { pass, options } = store.batches.get(id);
  const { handle, job } = findNewestRoot(store, members);
  const sources = members.map(
    ({ handle, label, needs }): IntegrationSource => ({
      id: handle,
      handle,
      needs,
      task: toIntegratedTask(store, handle, label),
    }),
  );
  return withTaskRepository({ ...admission, shutdown }, handle, () => {
    const { repository, folderId, borrowsFrom, trusted, headBranch, base, branch } = store.conversations.get(handle);
    const origin = { repository, folderId, borrowsFrom, trusted, headBranch, base };
    const target: IntegrationTarget = {
      ...origin,
      project: job.project,
      branchPrefix: branch.slice(0, "agent/".length),
    };
    return planIntegration(admission, { id, user: call.user, pass, target, sources, options, named: false }, shutdown);
  });
}

/** Git prunes the commits of a branch that was deleted. */
async function hasCommit(batch: BatchContext, { target }: IntegrationPlan, commit: string): Promise<boolean> {
  const request = {
    user: batch.call.user,
    repository: target.repository,
    onto: target.base,
    branches: [{ ref: commit }],
  };
  const { branches } = await batch.admission.launcher("read_branches", request, batch.shutdown);
  return branches.every((found) => !("problem" in found));
}

/** Runs the merge queue, unless the last outcome still holds. */
async function findOutcome(batch: BatchContext, plan: IntegrationPlan): Promise<Integration> {
  const { id, admission, sources, interrupt, shutdown } = batch;
  const { store } = admission;
  const { ended } = store.integrations.get(id);
  const record = store.batches.get(id);
  if (ended?.pass === plan.pass) return ended.outcome;
  if (ended?.digest === hashIntegrationInputs(record, plan, plan.candidates)) {
    const { commit } = ended.outcome;
    if (commit === undefined || (await hasCommit(batch, plan, commit))) {
      store.integrations.update(id, { ended: { ...ended, pass: plan.pass } });
      return ended.outcome;
    }
  }
  const checks = new IntegrationCheckRunner(batch, plan);
  const steps = new BatchQueueSteps(batch, plan, checks);
  const entries = plan.candidates.map(({ id, needs, check, fixesBase }) => ({
    id,
    needs,
    checks: check === undefined ? [] : [check],
    fixesBase,
  }));
  const found = await runMergeQueue(plan.target.base, entries, steps);
  shutdown.throwIfAborted();
  const outcome = buildIntegrationResult(sources, plan, { steps, checks }, found);
  const mayDiffer = checks.notRun || steps.wasRepairCancelled || steps.unreadable.size > 0 || interrupt.aborted;
  const digest = mayDiffer ? undefined : hashIntegrationInputs(record, plan, [...steps.candidates.values()]);
  store.integrations.update(id, { ended: { pass: plan.pass, outcome, digest } });
  return outcome;
}

/** Puts the commit on the batch's branch. If the user has built on that same commit, the branch is left as it is. */
async function deliver(batch: BatchContext, { target, date }: IntegrationPlan, commit: string): Promise<string> {
  const { id, admission, call, shutdown } = batch;
  const { store, launcher } = admission;
  const { repository } = target;
  const { delivered } = store.integrations.get(id);
  if (delivered?.commit === commit) {
    const source = repository.mirror ? { mirror: repository.mirror } : { path: repository.work_tree };
    const question = { user: call.user, ...source, ref: "HEAD", branch: delivered.branch };
    if ((await launcher("resolve_repo", question, shutdown)).branch_tip) return delivered.branch;
  }
  const name = delivered?.branch ?? `${target.branchPrefix}${id}`;
  const request = { user: call.user, repository, onto: commit, contributions: [], date };
  const { branch = name } = await launcher(
    "merge_contributions",
    { ...request, branch: { name, expected: delivered?.commit } },
    shutdown,
  );
  store.integrations.update(id, { delivered: { branch, commit } });
  return branch;
}

/** Merges all of a batch's work that passes together, puts it on the batch's branch and publishes that. Safe to repeat. */
export async function integrateBatch(batch: BatchContext, members: EndedBatchTask[]): Promise<Integration> {
  const { id, admission, call } = batch;
  const { store } = admission;
  const earlier = store.integrations.find(id);
  // A batch with no tasks of its own was given its plan by `integrate`.
  const isPlanned = earlier && (members.length === 0 || earlier.plan.pass === store.batches.get(id).pass);
  const plan = isPlanned ? earlier.plan : await planForMembers(batch, members);
  if (!isPlanned) store.integrations.put(id, { ...earlier, id, user: call.user, plan });
  const outcome = await findOutcome(batch, plan);
  const branch = outcome.commit && (await deliver(batch, plan, outcome.commit));
  const warnings = [...(outcome.warnings ?? [])];
  if (branch && !branch.endsWith(id)) {
    const message = `The batch's first branch was moved or checked out, so the work is on ${branch}.`;
    warnings.push({ code: "branch_renamed", message });
  }
  const result = { branch, ...outcome, warnings: warnings.length > 0 ? warnings : undefined };
  return { ...result, ...(await publishIntegration(batch, result)) };
}
