import { hasCode } from "../contract/errors.js";
import type { BatchRequest, BatchResult } from "../contract/public/batch.js";
import type { Progress } from "../contract/public/results.js";
import { Contact } from "./contact.js";
import { deadlineOf, timeLeft, type WaitContext } from "./wait.js";

/** `delegate_batch` as a start and a wait. A repeat starts nothing twice, so a lost daemon is simply called again. */
export async function delegateBatch(request: BatchRequest, context: WaitContext): Promise<BatchResult> {
  const { send, signal } = context;
  const deadline = deadlineOf(request.wait);
  // The caller sees only the last answer, which must also tell what the earlier ones did.
  const startedNow = new Set<string>();
  const newlyEnded = new Set<string>();
  let accepted = false;
  const contact = new Contact(context, deadline);
  const heard = (progress: Progress): void => {
    // A call that does not wait reports only its starts.
    if (!accepted) startedNow.add(progress.handle);
    contact.heard(progress);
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
      if (!hasCode(cause, "daemon_unavailable") || !(accepted || contact.latest)) throw cause;
      const sentence = "agentbox stopped answering, but the tasks are kept; once it is up again, repeat the batch.";
      await contact.lost(cause, sentence);
    }
  }
}
