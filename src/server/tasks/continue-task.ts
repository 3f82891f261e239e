import { findAgentEventReader } from "../../agents/find-agent.js";
import { requireAllowedModels } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import type { ContinueRequest } from "../../contract/public/requests.js";
import type { ApiCall } from "../access/caller.js";
import { assertValidJsonSchema } from "../json-schema/validator.js";
import { planFollowUpStart } from "../lifecycle/follow-up-start.js";
import { assertRemoteModelAllowed, isLocalOnlyInProjectFile } from "../lifecycle/local-only.js";
import { type FoundRepository, requireTaskRepository } from "../lifecycle/task-repository.js";
import { UNVERIFIED_WARNING } from "../projects/project-warnings.js";
import { loadTaskRuns } from "../results/task-runs.js";
import { type AgentRun, lastRoundWhereAgentRan } from "../store/attempt-rounds.js";
import { listApplicableBatchCeilings } from "../store/batch-ceilings.js";
import { findInvocationWithOwnLimits, isUnacceptedMerge } from "../store/new-base-follow-ups.js";
import type {
  AgentAndModel,
  AgentJob,
  AttemptStrategy,
  Conversation,
  IdempotencyRecord,
  Invocation,
} from "../store/records.js";
import { admitFollowUpPrompt } from "./admit-publishing.js";
import {
  addAgentVersions,
  assertCeilingHasPrices,
  assertPromptSize,
  assertRepairHasChecks,
  assertValidStrategy,
  buildFollowUpJob,
  buildFollowUpStrategy,
  modelsInStrategy,
} from "./build-jobs.js";
import { smallContextWindowWarnings } from "./context-window-warnings.js";
import { findRequestedInvocation } from "./find-invocation.js";
import { startIdempotently } from "./idempotency.js";
import { findMovedLocalTip, mirrorWithClientHead } from "./local-branch.js";
import { DISCARDED_MERGE_NOTE } from "./new-base-prompt.js";
import { assertNoWritingOptions } from "./read-only.js";
import { type AdmissionDeps, type AdmittedInvocation, storeAndStartInvocation } from "./validate-and-start.js";

/** Whether the user has marked the repository since the task began, at their HEAD or on the task's branch. */
async function saysLocalOnlyNow(
  { launcher }: AdmissionDeps,
  { user, tip }: Conversation,
  { mirror, work_tree }: Conversation["repository"],
  tipNow: string | undefined,
  atHead: FoundRepository["manifests"],
): Promise<boolean> {
  // A client's HEAD comes with each request, so `atHead` may be of an earlier one.
  if ((tipNow === undefined || tipNow === tip) && !mirror?.head) return isLocalOnlyInProjectFile(atHead);
  const source = mirror ? { mirror } : { path: work_tree };
  const ref = tipNow === tip ? "HEAD" : (tipNow ?? "HEAD");
  return isLocalOnlyInProjectFile((await launcher("resolve_repo", { user, ...source, ref })).manifests);
}

/** The strategy and the job of a follow-up that goes on from `run`. Whatever could not run is refused. */
function buildFollowUp(
  { config, user }: ApiCall,
  previous: Invocation,
  run: AgentRun,
  request: ContinueRequest,
  prompt: string,
): { asked: AttemptStrategy; job: AgentJob } {
  const asked = buildFollowUpStrategy(config, previous.strategy as AttemptStrategy, run, request);
  requireAllowedModels(config, user, modelsInStrategy(asked));
  const job = buildFollowUpJob(config, previous.job as AgentJob, request, asked);
  assertValidStrategy(config, asked, job, prompt);
  assertRepairHasChecks(asked);
  return { asked, job };
}

function assertCanInterrupt({ handle, newBase }: Invocation, { interrupt }: ContinueRequest): void {
  if (!interrupt) {
    const sentence = `${handle} is still running; wait for it, or add interrupt to stop it and redirect it.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  // Such work counts only once it has passed, so its files could not be kept.
  if (newBase) {
    const sentence = `${handle} is merging its work onto a new base, which cannot be redirected; wait for it or cancel it, then continue.`;
    throw new AgentboxError("wrong_state", sentence);
  }
}

/** Validates a follow-up and says what to store. The caller holds the lock of its handle. */
export async function prepareFollowUp(
  deps: AdmissionDeps,
  call: ApiCall,
  request: ContinueRequest,
  idempotency?: IdempotencyRecord,
): Promise<AdmittedInvocation> {
  const { store } = deps;
  const { user } = call;
  const { handle } = request;
  const previous = findRequestedInvocation(deps.store, call, { handle });
  if (previous.tryKey) {
    const sentence = `${handle} is a try of an evaluation, so it takes no follow-up; start a new task.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  const interrupts = previous.state === "running";
  if (interrupts) assertCanInterrupt(previous, request);
  if (previous.awaitsNeeds && !interrupts) {
    const sentence = `${handle} never started, so it cannot go on; run its batch again with retry_failed.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  if (store.conversations.get(handle).closedAt) {
    throw new AgentboxError("wrong_state", `${handle} was cleaned up, so it cannot go on; start a new task.`);
  }
  if ((previous.job as AgentJob).readOnly) assertNoWritingOptions(request, "start a new task without it");
  const admitted = await admitFollowUpPrompt(deps, call, store.conversations.get(handle), previous, request);
  const { prompt, subject, description, publishing } = admitted;
  assertPromptSize(prompt, call.config.limits);
  const { mainRun: run, attempts: earlier } = loadTaskRuns(store, previous);
  // This is `previous`, unless that was a follow-up on a new base.
  const limited = findInvocationWithOwnLimits(store.invocationsOf(handle));
  const limitedRun = limited.id === previous.id ? run : loadTaskRuns(store, limited).mainRun;
  const { asked, job } = buildFollowUp(call, limited, limitedRun, request, prompt);
  // Any attempt of a running task may yet be the one that is chosen.
  const others = interrupts ? earlier.map((attempt) => lastRoundWhereAgentRan(attempt).run) : [];
  const strategies = [asked, ...others.map((other) => buildFollowUp(call, previous, other, request, prompt).asked)];
  const models = strategies.flatMap(modelsInStrategy);
  for (const { batch_max_cost_usd } of interrupts ? listApplicableBatchCeilings(store, previous) : [])
    assertCeilingHasPrices(call.config, models, batch_max_cost_usd);
  const { branch, repository: before } = store.conversations.get(handle);
  // This moves the branch to the commits that a reviewer has pushed, which would be in the way of running work.
  const fetched =
    before.mirror?.source === "url" && !interrupts
      ? await deps.remotes.fetch(call, before.mirror.name, { continues: branch })
      : undefined;
  const [attempts, { repository: found, branch_tip, manifests }] = await Promise.all([
    addAgentVersions(deps.launcher, asked.attempts),
    requireTaskRepository(deps, handle),
    request.json_schema && assertValidJsonSchema(job.schema, user),
  ]);
  const localTip = await findMovedLocalTip(deps.launcher, store.conversations.get(handle), request.upload);
  // This is read only now, since the repository may have been found in another place.
  const stored = store.conversations.get(handle);
  const mirror = fetched?.mirror ?? mirrorWithClientHead(stored, request.upload);
  const repository = mirror ? { ...found, mirror } : found;
  // This also refuses a HEAD that was not uploaded, which once stored would make every later step fail.
  const localOnly =
    (await saysLocalOnlyNow(deps, stored, repository, localTip ?? branch_tip, manifests)) ||
    stored.localOnly ||
    undefined;
  const changes = { ...(mirror && { repository }), localOnly };
  await assertRemoteModelAllowed(call.config, deps.launcher, { ...stored, ...changes }, job, models);
  // A running task may have delivered its work meanwhile.
  const latest = store.conversations.get(handle);
  const conversation = { ...latest, ...changes, localOnly: localOnly ?? latest.localOnly };

  const pairing = attempts[0] as AgentAndModel;
  const facts = { conversation, previous, run, pairing, tipNow: branch_tip, localTip };
  const { fields, session, skill, preface } = planFollowUpStart(deps, facts);
  const draft = {
    ...fields,
    warnings: [
      ...(interrupts ? [] : fields.warnings),
      ...(fetched?.warnings ?? []),
      ...admitted.warnings,
      ...(pairing.model === run.job.model ? [] : smallContextWindowWarnings(call.config, asked)),
      ...(request.checks === undefined ? previous.warnings.filter(({ code }) => code === UNVERIFIED_WARNING.code) : []),
    ],
    job: { ...job, skill },
    // A check that timed out is advised to raise the limit, so a follow-up takes the config's and not the last one's.
    strategy: { ...asked, attempts, checkTimeoutMs: call.config.limits.check_timeout },
    repository,
    previousId: previous.id,
    label: request.label ?? previous.label,
    subject,
    description,
    publishing,
    idempotency,
    // Its start is worked out again once the interrupted work is on the branch.
    redirect: interrupts ? { promptLength: prompt.length, namesModel: request.model !== undefined } : undefined,
  };
  const note = isUnacceptedMerge(previous) && attempts.some(findAgentEventReader) ? `${DISCARDED_MERGE_NOTE}\n\n` : "";
  return { conversation, draft, prompt: interrupts ? prompt : `${preface}${note}${prompt}`, session };
}

/** Accepts a follow-up. Of two that race, the second finds the first running. Nothing is stopped before it is accepted. */
export function continueTask(deps: AdmissionDeps, call: ApiCall, request: ContinueRequest): Promise<Invocation> {
  return startIdempotently(deps, call.user, request, (idempotency) => {
    // This is checked before the lock, since waiting for it would reveal that another user has this handle.
    findRequestedInvocation(deps.store, call, { handle: request.handle });
    return deps.locks.run(request.handle, async () =>
      storeAndStartInvocation(deps, call, await prepareFollowUp(deps, call, request, idempotency)),
    );
  });
}
