import type { Failure } from "../../contract/errors.js";
import type { Warning } from "../../contract/public/results.js";
import { recipeOf } from "../projects/project.js";
import { LOCKFILE_CHANGED } from "../projects/project-warnings.js";
import { checkLogFields } from "../results/check-result.js";
import { summarise } from "../results/summary.js";
import { type Attempt, headOf, isUncollected, workOf } from "../rounds/attempts.js";
import type { Candidate } from "../rounds/choose.js";
import type { Invocation, Run } from "../store/records.js";
import { addWarnings, conversationRef, type Drive, failureOf, isAway, persist } from "./drive.js";
import { isFull, salvage } from "./room.js";
import { driveRounds } from "./rounds.js";
import { driveRun } from "./run.js";

const NO_CHANGES = { code: "no_changes", message: "No change was collected, so there is no new commit." };

/** Puts the run's commit on the conversation's branch, and returns the failure if it cannot. */
async function deliver(drive: Drive, commit: string): Promise<Failure | undefined> {
  const { store, shutdown } = drive;
  const { delivered, repository, found, handle } = store.invocations.get(drive.id);
  if (delivered) return undefined;
  const { branch } = store.conversations.get(handle);
  const request = { ...conversationRef(drive), repository, commit, branch, expected: found?.commit };
  const outcome = await salvage(drive, () => drive.launcher("deliver", request, shutdown)).catch((error) =>
    failureOf(drive, error, "repository"),
  );
  if ("kind" in outcome) return outcome;
  store.transaction(() => {
    addWarnings(drive, outcome.warnings);
    store.invocations.update(drive.id, {
      delivered: { branch: outcome.branch, commit },
      mergesCleanly: outcome.merges_cleanly,
    });
    store.conversations.update(handle, { branch: outcome.branch, tip: commit });
  });
  return undefined;
}

/** For the steps that give room back: they cannot wait for the floor, which may be met only through them. */
function persistOnFullDisk<T>(drive: Drive, step: () => Promise<T>): Promise<T> {
  return persist(drive, drive.shutdown, step, (error) => isAway(error) || isFull(error));
}

function releaseWorkspace(drive: Drive, run: Run, keep: boolean): Promise<{ path?: string | undefined }> {
  const request = { ...conversationRef(drive), run: run.id, keep };
  return persistOnFullDisk(drive, () => drive.launcher("release_workspace", request, drive.shutdown));
}

/** Hands the workspace to the user. If that fails it stays where it is, since it may be the only copy of the work. */
async function keepWorkspace(drive: Drive, run: Run): Promise<Partial<Invocation>> {
  try {
    return { keptRun: run.id, workspace: (await releaseWorkspace(drive, run, true)).path };
  } catch (error) {
    const { message } = failureOf(drive, error, "repository");
    addWarnings(drive, [{ code: "workspace_not_handed_back", message: `The workspace stays in data_dir. ${message}` }]);
    return { keptRun: run.id };
  }
}

/** Turns the state terminal and queues the log line in one transaction, so that there is exactly one of each. */
function finish(drive: Drive, change: Partial<Invocation>): void {
  const { store, delegationLog } = drive;
  store.transaction(() => {
    const cancelled = store.invocations.get(drive.id).cancelRequestedAt !== undefined && !change.failure;
    const state = cancelled ? "cancelled" : change.failure ? "failed" : "completed";
    const invocation = store.invocations.update(drive.id, { ...change, state, completedAt: Date.now() });
    if (invocation.job.type === "check")
      delegationLog.queue("check", invocation.user, checkLogFields(drive, invocation));
    else delegationLog.queue("delegation", invocation.user, summarise(drive, invocation));
  });
  delegationLog.flush();
  drive.log.info({ kind: change.failure?.kind }, "a task ended");
  drive.board.changed(drive.id);
}

function warningsOf({ base, job }: Invocation, attempt: Attempt): Warning[] {
  const { run } = workOf(attempt);
  const changedManifest =
    job.project?.setup &&
    recipeOf(job.project.setup).steps.length > 0 &&
    run.collected?.flags.some(({ code }) => code === "dependencies_changed");
  return [
    ...attempt.flatMap((round) => round.run.collected?.warnings ?? []),
    ...(changedManifest ? [LOCKFILE_CHANGED] : []),
    ...(run.collected && headOf(run) === base ? [NO_CHANGES] : []),
  ];
}

/** Delivers the chosen attempt's work, whatever became of it, and ends the invocation. */
async function conclude(drive: Drive, { attempt, move }: Candidate): Promise<void> {
  const { run } = workOf(attempt);
  const invocation = drive.store.invocations.update(drive.id, {
    chosenAttempt: run.place?.attempt ?? 0,
    chosenAt: Date.now(),
  });
  addWarnings(drive, warningsOf(invocation, attempt));
  const hasWork = headOf(run) !== invocation.base || (invocation.inheritsWork && run.collected);
  const undelivered = hasWork ? await deliver(drive, headOf(run)) : undefined;
  // Work that did not reach its branch outranks any other outcome, a cancel included.
  const lost = undelivered ?? (isUncollected(run) ? run.failure : undefined);
  const kept = run.judged && (lost || run.job.keepWorkspace) ? await keepWorkspace(drive, run) : {};
  const failed = move.type === "failed" && !drive.store.invocations.get(drive.id).cancelRequestedAt ? move : undefined;
  finish(drive, { ...kept, failure: lost ?? failed?.failure, causeRun: failed?.cause.id });
}

/** What no caller waits for: scratch files and the gateway's journal. A failure here is logged and left. */
async function tidy(drive: Drive): Promise<void> {
  const { store, shutdown } = drive;
  const { job, keptRun } = store.invocations.get(drive.id);
  try {
    for (const { id: run } of job.project?.setup ? store.runsOf(drive.id) : []) {
      await persistOnFullDisk(drive, () => drive.launcher("release_environment", { run }, shutdown));
    }
    if (job.type === "check") {
      await persistOnFullDisk(drive, () => drive.launcher("forget_conversation", conversationRef(drive), shutdown));
    } else {
      await persist(drive, shutdown, () => drive.gateway("forget_invocation", { invocation: drive.id }, shutdown));
      for (const run of store.runsOf(drive.id)) {
        if (run.id !== keptRun && run.enteredAt.prepare) await releaseWorkspace(drive, run, false);
      }
    }
  } catch (error) {
    drive.log.warn(`scratch files are left: ${failureOf(drive, error, "repository").message}`);
  }
  store.invocations.update(drive.id, { tidied: true });
}

/** Takes an invocation from wherever the store says that it is to its end. */
export async function driveInvocation(drive: Drive): Promise<void> {
  const { state, strategy } = drive.store.invocations.get(drive.id);
  if (state === "running" && strategy) await conclude(drive, await driveRounds(drive, strategy));
  else if (state === "running") {
    const [check] = drive.store.runsOf(drive.id) as [Run];
    finish(drive, { failure: (await driveRun(drive, check)).failure });
  }
  await tidy(drive);
}
