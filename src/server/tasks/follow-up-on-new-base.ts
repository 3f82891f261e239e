import { findAgentEventReader } from "../../agents/find-agent.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { Contribution } from "../../contract/internal/merge-api.js";
import type { ApiCall } from "../access/caller.js";
import { assertRemoteModelAllowed, isLocalOnlyInProjectFile } from "../lifecycle/local-only.js";
import { buildFailureFeedback, readFullPrompt } from "../lifecycle/rounds/build-prompt.js";
import { taskCommitMessage } from "../merging/commit-message.js";
import { readContributions } from "../merging/contributions.js";
import { findRemainingLimits, type RemainingLimits } from "../merging/remaining-limits.js";
import { findEffectiveInvocation } from "../store/new-base-follow-ups.js";
import type { AgentJob, AttemptStrategy, IdempotencyRecord, Invocation, NewBase } from "../store/records.js";
import { modelsInStrategy } from "./build-jobs.js";
import { prepareFollowUp } from "./continue-task.js";
import { findRequestedInvocation } from "./find-invocation.js";
import { findInvocationByKey, startIdempotently } from "./idempotency.js";
import { describeNewBase, NEW_BASE_PROMPT_INTRO, READ_ONLY_PROMPT_INTRO } from "./new-base-prompt.js";
import { type AdmissionDeps, type AdmittedInvocation, storeAndStartInvocation } from "./validate-and-start.js";

/**
 * `conflict` and `checks` take one of the task's `repair` rounds or more, and what is left of its budget. `run` is the check
 * that failed on the merged work. `stale` is a prompt like any other, with the task's limits afresh; `notes` is added to it.
 */
export type NewBaseReason = { type: "conflict" } | { type: "checks"; run: string } | { type: "stale"; notes?: string };

export interface NewBaseRequest {
  handle: string;
  /** A commit of the task's repository, such as one that `merge_contributions` made. */
  onto: string;
  reason: NewBaseReason;
  /** A repeat with the same key gives the same invocation. */
  key: string;
  /** The task's work as the caller read it, which may have commits of an uploading client's that the branch lacks. */
  contribution?: Contribution | undefined;
  /** In place of the task's own `repair`: the rounds that the call's batch may give it in all. */
  repair?: number | undefined;
  madeOf?: NewBase["madeOf"];
}

/** `unavailable` stands for all that would refuse an ordinary follow-up for good, such as a task that was cleaned up. */
export type NewBaseStart =
  { invocation: Invocation } | { refused: "no_repair" | "no_budget" | "unavailable"; message: string };

const LASTING_REFUSALS = [
  "wrong_state",
  "not_found",
  "invalid_request",
  "forbidden",
  "local_only",
  "unknown_model",
  "unknown_agent",
  "repository_refused",
  "repository",
  "forge_refused",
] as const;

const MERGE_SUBJECT = "Merge the new base";

function findExhaustedLimit(
  handle: string,
  { repairs, tokens, costUsd = 1 }: RemainingLimits,
): NewBaseStart | undefined {
  if (repairs <= 0) {
    const message = `Its agent was not asked, since ${handle} has no repair round left, and repair is 0 unless you set it.`;
    return { refused: "no_repair", message };
  }
  return tokens > 0 && costUsd > 0 ? undefined : { refused: "no_budget", message: `${handle} has no budget left.` };
}

function remainingFor(
  { store }: AdmissionDeps,
  { batch }: ApiCall,
  { handle, repair }: NewBaseRequest,
): RemainingLimits {
  return findRemainingLimits(store, handle, repair === undefined ? undefined : { batch, repair });
}

/** The first round is one of the repairs. No other model takes over, since the task's own agent knows its work. */
function withinLimits(
  job: AgentJob,
  strategy: AttemptStrategy,
  left: RemainingLimits,
): Pick<Invocation, "job" | "strategy"> {
  return {
    job: { ...job, tokenBudget: Math.min(job.tokenBudget, left.tokens), maxCostUsd: left.costUsd },
    strategy: { ...strategy, repair: left.repairs - 1, escalate: [] },
  };
}

/** The task's work up to where an ordinary follow-up would start, so that no commit of the user's is dropped. */
async function readPresentWork(
  deps: AdmissionDeps,
  { conversation, draft }: AdmittedInvocation,
  request: NewBaseRequest,
): Promise<Contribution> {
  const { handle, user, tip } = conversation;
  const given = request.contribution?.tip;
  const isUsers = !deps.store.invocationsOf(handle).some(({ delivered }) => delivered?.commit === given);
  const localTip = given && isUsers && draft.base === tip ? given : draft.base;
  const place = { user, repository: draft.repository, onto: request.onto };
  const [work] = await readContributions(deps, place, [{ handle, localTip }]);
  if (work && work.tip === localTip) return work;
  // A task that has delivered nothing starts again from the new base.
  if (!work && !draft.inheritsWork) return { base: request.onto, tip: request.onto, message: "" };
  throw new AgentboxError("wrong_state", `The work of ${handle} is not on its branch, so it cannot be merged.`);
}

/** The other work may have marked the project as `local_only`. */
async function withMarkOfNewBase(
  deps: AdmissionDeps,
  call: ApiCall,
  { conversation, draft }: AdmittedInvocation,
  onto: string,
): Promise<AdmittedInvocation["conversation"]> {
  const { mirror, work_tree } = draft.repository;
  const found = await deps.launcher("resolve_repo", {
    user: call.user,
    ...(mirror ? { mirror } : { path: work_tree }),
    ref: onto,
  });
  if (!isLocalOnlyInProjectFile(found.manifests)) return conversation;
  const marked = { ...conversation, localOnly: true };
  const models = modelsInStrategy(draft.strategy as AttemptStrategy);
  await assertRemoteModelAllowed(call.config, deps.launcher, marked, draft.job, models);
  return marked;
}

async function admit(
  deps: AdmissionDeps,
  call: ApiCall,
  request: NewBaseRequest,
  idempotency?: IdempotencyRecord,
): Promise<Invocation> {
  const { store, layout } = deps;
  const { handle, onto, reason } = request;
  const { readOnly } = findEffectiveInvocation(store.invocationsOf(handle)).job as AgentJob;
  const opening = readOnly ? READ_ONLY_PROMPT_INTRO : NEW_BASE_PROMPT_INTRO;
  const admission = await prepareFollowUp(deps, call, { handle, prompt: opening }, idempotency);
  const { draft } = admission;
  if (findEffectiveInvocation(store.invocationsOf(handle)).awaitsDelivery) {
    throw new AgentboxError(
      "wrong_state",
      `The work of ${handle} was not delivered; run \`agentbox deliver ${handle}\`.`,
    );
  }
  const [work, conversation] = await Promise.all([
    readPresentWork(deps, admission, request),
    withMarkOfNewBase(deps, call, admission, onto),
  ]);
  const { commit, conflicts, count } = await deps.launcher("start_merge", {
    user: call.user,
    repository: draft.repository,
    onto,
    contribution: { ...work, message: taskCommitMessage(MERGE_SUBJECT, handle) },
    date: Math.floor(call.calledAt / 1000),
  });
  const strategy = draft.strategy as AttemptStrategy;
  const failedCheck =
    reason.type === "checks" ? buildFailureFeedback(layout, store.runs.get(reason.run), strategy) : undefined;
  const notes = reason.type === "stale" ? reason.notes : undefined;
  const details = readOnly ? (notes ?? "") : describeNewBase({ conflicts, count, failedCheck, notes });
  // An agent that is a plain command has no session, and nobody else is there to repeat its task.
  const task = strategy.attempts.some(findAgentEventReader) ? "" : `${readTaskPrompts(deps, handle)}\n\nFollow-up:\n\n`;
  const subject = count > 0 ? MERGE_SUBJECT : "Adapt to the new base";
  return storeAndStartInvocation(deps, call, {
    ...admission,
    conversation,
    prompt: `${task}${admission.prompt}\n\n${details}\n`,
    draft: {
      ...draft,
      ...(reason.type !== "stale" && withinLimits(draft.job as AgentJob, strategy, remainingFor(deps, call, request))),
      subject,
      description: subject,
      base: commit,
      inheritsWork: true,
      branchBase: onto,
      // What the user committed is in the merge, and the agent's changes to it are flagged.
      userTip: draft.userTip !== undefined || work.tip !== conversation.tip ? commit : undefined,
      newBase: { commit: onto, tip: work.tip, reason: reason.type, conflicts: count, madeOf: request.madeOf },
    },
  });
}

function readTaskPrompts({ store, layout }: AdmissionDeps, handle: string): string {
  const prompts = store.invocationsOf(handle).filter(({ newBase }) => !newBase);
  return prompts.map(({ id }) => readFullPrompt(store, layout, id)).join("\n\nFollow-up:\n\n");
}

/**
 * Starts a follow-up whose workspace holds `onto` with the task's work applied. If it ends as `completed`, the task's
 * contribution is from `onto` to its new tip. Otherwise its branch stays as it was. What may pass, such as a drain, is thrown.
 */
export async function followUpOnNewBase(
  deps: AdmissionDeps,
  call: ApiCall,
  request: NewBaseRequest,
): Promise<NewBaseStart> {
  const { handle, key, reason } = request;
  const keyed = { idempotency_key: key, handle };
  try {
    const earlier = findInvocationByKey(deps.store, call.user, keyed);
    if (earlier) return { invocation: earlier };
    findRequestedInvocation(deps.store, call, { handle });
    const refusal = reason.type === "stale" ? undefined : findExhaustedLimit(handle, remainingFor(deps, call, request));
    if (refusal) return refusal;
    const invocation = await startIdempotently(deps, call.user, keyed, (idempotency) =>
      deps.locks.run(handle, () => admit(deps, call, request, idempotency)),
    );
    return { invocation };
  } catch (error) {
    if (hasCode(error, ...LASTING_REFUSALS)) return { refused: "unavailable", message: error.message };
    throw error;
  }
}
