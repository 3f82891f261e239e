import { type Failure, hasCode } from "../../contract/errors.js";
import type { Warning } from "../../contract/public/results.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import { LOCKFILE_CHANGED_WARNING } from "../projects/project-warnings.js";
import { upgradeStoredRecipe } from "../projects/resolve-project-settings.js";
import { wantsPush } from "../publishing/decide-publishing.js";
import { checkResultWithoutUntrusted } from "../results/build-result.js";
import { resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { type Attempt, failedToCommit, lastRoundWhereAgentRan, runHeadCommit } from "../store/attempt-rounds.js";
import type { AttemptStrategy, Invocation, InvocationEnding, Run } from "../store/records.js";
import { deliverWork, describeFailedDelivery, findExtraWork } from "./deliver-work.js";
import { recordTryOutcome, waitForEarlierModels } from "./evaluation-steps.js";
import { processRunPhases, runAttemptsAndPickBest } from "./process-runs.js";
import { publishStep } from "./publish-step.js";
import { startAfterInterrupt } from "./start-after-interrupt.js";
import { retryCleanupStep, retryStep, retryWorkSavingStep } from "./step-retries.js";
import { addWarnings, conversationRef, errorToFailure, type TaskContext } from "./task-context-helpers.js";
import { withTaskRepository } from "./task-repository.js";

const NO_CHANGES = { code: "no_changes", message: "No change was collected, so there is no new commit." };

/** Puts the work on its branches, and returns the failure if it cannot. */
function deliver(task: TaskContext): Promise<Failure | undefined> {
  const { handle } = conversationRef(task);
  const step = async (): Promise<undefined> => {
    await withTaskRepository(task, handle, (place) => deliverWork(task, place));
  };
  return retryWorkSavingStep(task, step).catch((error) =>
    describeFailedDelivery(handle, errorToFailure(task, error, "repository"), hasCode(error, "repository_refused")),
  );
}

function releaseWorkspace(task: TaskContext, run: Run, keep: boolean): Promise<{ path?: string | undefined }> {
  const request = { ...conversationRef(task), run: run.id, keep };
  return retryCleanupStep(task, () => task.launcher("release_workspace", request, task.shutdown));
}

/** Hands the workspace to the user. If that fails it stays where it is, since it may be the only copy of the work. */
async function keepWorkspace(task: TaskContext, run: Run): Promise<Partial<Invocation>> {
  const locate = (): Promise<{ path?: string | undefined }> =>
    task.launcher("locate_workspace", { ...conversationRef(task), run: run.id }, task.shutdown);
  if (task.config.executor === "kubernetes") {
    // A volume is deleted as soon as its files are committed.
    const { path } = await retryStep(task, task.shutdown, locate);
    const message = `The workspace stays in ${path}, where an admin can get its files.`;
    if (path) addWarnings(task, [{ code: "workspace_not_handed_back", message }]);
    return path ? { keptRun: run.id } : {};
  }
  try {
    return { keptRun: run.id, workspace: (await releaseWorkspace(task, run, true)).path };
  } catch (error) {
    const { message } = errorToFailure(task, error, "repository");
    const { path = "data_dir" } = await retryStep(task, task.shutdown, locate);
    const sentence = `The workspace stays in ${path}, where an admin can get its files. ${message}`;
    addWarnings(task, [{ code: "workspace_not_handed_back", message: sentence }]);
    return { keptRun: run.id };
  }
}

function toEnding({ store, id }: TaskContext, outcome: Partial<Invocation>): InvocationEnding {
  const cancelled = store.invocations.get(id).cancelRequestedAt !== undefined;
  return { ...outcome, state: outcome.failure ? "failed" : cancelled ? "cancelled" : "completed" };
}

/** Stores the final state and the log line in one transaction, so that there is exactly one of each. */
function finish(task: TaskContext, delegationLog: DelegationLogWriter, change: Partial<Invocation>): void {
  const { store } = task;
  store.transaction(() => {
    const invocation = store.invocations.update(task.id, { ...change, ending: undefined, completedAt: Date.now() });
    recordTryOutcome(task, invocation);
    if (invocation.job.type === "check")
      delegationLog.queue("check", invocation.user, checkResultWithoutUntrusted(store, invocation));
    else {
      const { mergeStatus = "open" } = store.conversations.get(invocation.handle);
      const result = resultWithoutUntrusted(task, invocation);
      delegationLog.queue("delegation", invocation.user, { ...result, merge_status: result.branch && mergeStatus });
    }
  });
  delegationLog.flush();
  task.log.info({ kind: change.failure?.kind }, "a task ended");
  task.events.changed(task.id);
  task.events.ended(conversationRef(task).handle);
}

function attemptWarnings({ store }: TaskContext, invocation: Invocation, attempt: Attempt): Warning[] {
  const { run } = lastRoundWhereAgentRan(attempt);
  const { base, job, newBase } = invocation;
  const changedNothing =
    !newBase && run.collected && runHeadCommit(run) === base && findExtraWork(store, invocation).length === 0;
  const changedManifest =
    job.project?.setup &&
    upgradeStoredRecipe(job.project.setup).steps.length > 0 &&
    run.collected?.flags.some(({ code }) => code === "dependencies_changed");
  return [
    ...attempt.flatMap((round) => round.run.collected?.warnings ?? []),
    ...(changedManifest ? [LOCKFILE_CHANGED_WARNING] : []),
    ...(changedNothing && !run.job.readOnly ? [NO_CHANGES] : []),
  ];
}

/** Runs the attempts, delivers the best one's work even if it failed, and returns the invocation's outcome. */
async function runAndDeliver(task: TaskContext, strategy: AttemptStrategy): Promise<Partial<Invocation>> {
  const { attempt, action } = await runAttemptsAndPickBest(task, strategy);
  const { run } = lastRoundWhereAgentRan(attempt);
  const { newBase, cancelRequestedAt } = task.store.invocations.get(task.id);
  const invocation = task.store.invocations.update(task.id, {
    chosenAttempt: run.place?.attempt ?? 0,
    chosenAt: Date.now(),
    ...(newBase && action.type === "passed" && !cancelRequestedAt && { newBase: { ...newBase, accepted: true } }),
  });
  addWarnings(task, attemptWarnings(task, invocation, attempt));
  const undelivered = await deliver(task);
  // If work did not reach its branch, that is the failure to report, even after a cancel.
  const saveFailure = undelivered ?? (failedToCommit(run) ? run.failure : undefined);
  const kept = run.judged && (saveFailure || run.job.keepWorkspace) ? await keepWorkspace(task, run) : {};
  const failed =
    action.type === "failed" && !task.store.invocations.get(task.id).cancelRequestedAt ? action : undefined;
  const awaitsDelivery = undelivered && true;
  return { ...kept, failure: saveFailure ?? failed?.failure, awaitsDelivery, causeRun: failed?.cause.id };
}

/** A cancel stops the sandbox, which is not a failure of the check. */
async function runStandaloneCheck(task: TaskContext): Promise<Partial<Invocation>> {
  const { failure, dropped } = await processRunPhases(task, task.store.runsOf(task.id)[0] as Run);
  return { failure: dropped ? undefined : failure };
}

/** Removes scratch files and the gateway's journal. No caller waits for this, so a failure is only logged. */
async function removeScratchFiles(task: TaskContext): Promise<void> {
  const { store, shutdown } = task;
  const { job, keptRun, tryKey } = store.invocations.get(task.id);
  // One step that fails must not leave the files of all the others.
  const tryStep = (step: () => Promise<unknown>): Promise<unknown> =>
    retryCleanupStep(task, step).catch((error) =>
      task.log.warn(`scratch files are left: ${errorToFailure(task, error, "repository").message}`),
    );
  for (const { id: run } of job.project?.setup ? store.runsOf(task.id) : []) {
    await tryStep(() => task.launcher("release_environment", { run }, shutdown));
  }
  if (job.type === "agent") await tryStep(() => task.gateway("forget_invocation", { invocation: task.id }, shutdown));
  // Neither can be continued or delivered, so their objects are of no more use.
  if (job.type === "check" || (tryKey && !keptRun)) {
    await tryStep(() => task.launcher("forget_conversation", conversationRef(task), shutdown));
  } else {
    for (const run of store.runsOf(task.id)) {
      if (run.id !== keptRun && run.enteredAt.prepare) await tryStep(() => releaseWorkspace(task, run, false));
    }
  }
  store.invocations.update(task.id, { tidied: true });
  // The cache may have just taken a workspace.
  await task.disk.reclaim();
}

/** Takes an invocation from its stored state to its end. */
export async function processInvocation(task: TaskContext, delegationLog: DelegationLogWriter): Promise<void> {
  const { redirect } = task.store.invocations.get(task.id);
  if (redirect) await startAfterInterrupt(task, redirect);
  const { state, strategy, publishing, awaitsNeeds, tryKey, ending: stored } = task.store.invocations.get(task.id);
  if (state === "running") {
    if (awaitsNeeds) await task.startAfterNeeds(task);
    if (tryKey) await waitForEarlierModels(task);
    const ending =
      stored ?? toEnding(task, await (strategy ? runAndDeliver(task, strategy) : runStandaloneCheck(task)));
    const published = wantsPush(publishing) && { publishing: await publishStep(task, ending) };
    finish(task, delegationLog, { ...ending, ...published });
  }
  await removeScratchFiles(task);
}
