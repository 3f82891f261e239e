import { setTimeout as delay } from "node:timers/promises";
import type { BatchRequest, BatchResult } from "../contract/batch.js";
import { AgentboxError, hasCode } from "../contract/errors.js";
import type { Progress } from "../contract/results.js";
import { deadlineOf, RETRY_MS, timeLeft, type WaitContext } from "./wait.js";

/** `delegate_batch` as a start and a wait. A repeat starts nothing twice, so a lost daemon is simply called again. */
export async function delegateBatch(request: BatchRequest, context: WaitContext): Promise<BatchResult> {
  const { send, reconnectMs, signal, onProgress } = context;
  const deadline = deadlineOf(request.wait);
  // The caller sees only the last answer, which must also tell what the earlier ones did.
  const startedNow = new Set<string>();
  const newlyEnded = new Set<string>();
  let accepted = false;
  let lostAt: number | undefined;
  let latest: Progress | undefined;
  const heard = (progress: Progress): void => {
    // A call that does not wait reports only its starts.
    if (!accepted) startedNow.add(progress.handle);
    lostAt = undefined;
    latest = progress;
    onProgress?.(progress);
  };
  for (;;) {
    try {
      const step = accepted ? { wait: timeLeft(deadline), retry_failed: undefined } : { wait: "0" };
      const result = await send("delegate_batch", { ...request, ...step }, { signal, onProgress: heard });
      for (const { handle, started_now, newly_ended } of result.tasks) {
        if (started_now) startedNow.add(handle);
        if (newly_ended) newlyEnded.add(handle);
      }
      if (accepted || result.condition_met || performance.now() >= deadline) {
        const tasks = result.tasks.map((row) => ({
          ...row,
          started_now: startedNow.has(row.handle),
          ...(newlyEnded.has(row.handle) && { newly_ended: true }),
        }));
        return { ...result, tasks, totals: { ...result.totals, started_now: startedNow.size } };
      }
      accepted = true;
    } catch (cause) {
      if (!hasCode(cause, "daemon_unavailable") || !(accepted || latest)) throw cause;
      if (latest && lostAt === undefined)
        onProgress?.({ ...latest, message: "agentbox does not answer; trying again." });
      lostAt ??= performance.now();
      if (performance.now() >= Math.min(lostAt + reconnectMs, deadline)) {
        const sentence = "agentbox stopped answering, but the tasks are kept; once it is up again, repeat the batch.";
        throw new AgentboxError("daemon_unavailable", sentence, { cause });
      }
      await delay(RETRY_MS, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }
}
