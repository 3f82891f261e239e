import { setTimeout as sleep } from "node:timers/promises";
import { type AgentboxError, hasCode } from "../../contract/errors.js";
import { backoffMs, retry } from "../../util/retry.js";
import { publishTask } from "../publishing/publish-task.js";
import type { InvocationEnding, PublishingRecord } from "../store/records.js";
import { type RetryContext, retryStep } from "./step-retries.js";
import type { TaskContext } from "./task-context-helpers.js";

const LONGEST_RETRY_MS = 30_000;

/** Repeats a step while the remote is down or limits the rate, until `giveUpAt` or a cancel. */
export function retryWhileRemoteUnavailable<T>(
  task: RetryContext & Pick<TaskContext, "interrupt">,
  giveUpAt: number,
  step: () => Promise<T>,
): Promise<T> {
  const { id, events, interrupt, shutdown } = task;
  return retry(() => retryStep(task, shutdown, step), {
    signal: shutdown,
    delayMs: (error, failures) => {
      if (!hasCode(error, "remote_unavailable") || interrupt.aborted) return undefined;
      const { retryAt = 0, message }: AgentboxError = error;
      const delay = Math.max(
        backoffMs(failures, task.config.limits.retry_delay, LONGEST_RETRY_MS),
        retryAt - Date.now(),
      );
      if (Date.now() + delay > giveUpAt) return undefined;
      events.setWaitReason(id, message);
      return delay;
    },
    // After a cancel, one more try gives the cause to report.
    wait: async (delayMs) => {
      await sleep(delayMs, undefined, { signal: interrupt }).catch(() => {});
      events.setWaitReason(id, undefined);
    },
  });
}

/** Pushes the delivered work and gives it a pull request, as the task asked. What goes wrong is in the outcome. */
export function publishStep(task: TaskContext, ending: InvocationEnding): Promise<PublishingRecord> {
  const giveUpAt = Date.now() + task.config.limits.publish_timeout;
  const runStep = <T>(step: () => Promise<T>): Promise<T> => retryWhileRemoteUnavailable(task, giveUpAt, step);
  const invocation = task.store.invocations.update(task.id, { ending });
  task.events.changed(task.id);
  return publishTask({ ...task, runStep }, { ...invocation, ...ending });
}
