import { readFileSync } from "node:fs";
import { writeFileDurably } from "../../util/files.js";
import { loadTaskRuns } from "../results/task-runs.js";
import type { AgentJob, AttemptStrategy, InterruptingFollowUp, Invocation } from "../store/records.js";
import { planFollowUpStart, remainingEscalations } from "./follow-up-start.js";
import { useCachedBaseChecks } from "./rounds/base-check-cache.js";
import type { TaskContext } from "./task-context-helpers.js";

/** A cancel does not end this wait, since the next follow-up goes on from this one's base and session. */
async function waitForInterrupted({ store, events, id, shutdown }: TaskContext): Promise<Invocation> {
  const { handle, previousId = "" } = store.invocations.get(id);
  events.setWaitReason(id, "Stopping the interrupted work and saving its files.");
  while (store.invocations.get(previousId).state === "running") await events.nextEnd(handle, shutdown);
  events.setWaitReason(id, undefined);
  return store.invocations.get(previousId);
}

/**
 * The first step of a follow-up that interrupted its task. Once the interrupted invocation has ended, it gets the base,
 * the session and the runs that it would have had if it had been sent then.
 */
export async function startAfterInterrupt(
  task: TaskContext,
  { promptLength, namesModel }: InterruptingFollowUp,
): Promise<void> {
  const { store, layout, id } = task;
  const previous = await waitForInterrupted(task);
  const stored = store.invocations.get(id);
  const [job, strategy] = [stored.job as AgentJob, stored.strategy as AttemptStrategy];
  const { mainRun: run } = loadTaskRuns(store, previous);
  const named = namesModel ? job.model : undefined;
  const { agent, agentVersion, builtIn } = strategy.attempts.find((each) => each.agent === run.job.agent) ?? run.job;
  const pairing = { agent, agentVersion, builtIn, model: named ?? run.job.model };
  const conversation = store.conversations.get(stored.handle);
  const tipNow = previous.delivered?.commit ?? stored.found?.commit;
  const { fields, session, skill, preface } = planFollowUpStart(task, { conversation, previous, run, pairing, tipNow });

  const promptFile = layout.invocationFile(id, "prompt");
  // After a crash the file may have its preface already.
  writeFileDurably(promptFile, preface + readFileSync(promptFile, "utf8").slice(-promptLength));
  const escalate = remainingEscalations(previous.strategy as AttemptStrategy, run, named);
  const { pushed, link } = previous.publishing ?? {};
  const invocation: Invocation = {
    ...stored,
    branchBase: undefined,
    userTip: undefined,
    ...fields,
    warnings: [...fields.warnings, ...stored.warnings],
    job: { ...job, ...pairing, skill },
    strategy: { ...strategy, attempts: [pairing], escalate },
    publishing: stored.publishing && { ...stored.publishing, pushed, link },
    ...(previous.awaitsNeeds && { awaitsNeeds: true, needs: previous.needs }),
    redirect: undefined,
  };
  const runs = useCachedBaseChecks(task, invocation, session);
  store.transaction(() => {
    for (const stale of store.runsOf(id)) store.runs.delete(stale.id);
    for (const fresh of runs) store.runs.put(fresh.id, fresh);
    store.invocations.put(id, invocation);
  });
}
