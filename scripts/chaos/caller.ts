import { setTimeout as sleep } from "node:timers/promises";

const RETRY_MS = 200;
/** Far longer than any task of the plan takes, so that one which is stuck is reported and not waited for. */
const PATIENCE_MS = 10 * 60_000;

/** Plays one planner: it may hang up, but it comes back with the same key. Returns what it was told. */
export async function playCaller(stack, repo, plan, { tally, signal: interrupt }) {
  const signal = AbortSignal.any([interrupt, AbortSignal.timeout(PATIENCE_MS)]);

  async function insist(name, body) {
    for (; ; await sleep(RETRY_MS, undefined, { signal })) {
      try {
        return await stack.call(name, body, { signal });
      } catch (error) {
        if (error.code !== "daemon_unavailable") throw error;
      }
    }
  }

  async function hangUp(name, body, afterMs) {
    if (afterMs === undefined) return [];
    try {
      return [await stack.call(name, body, { signal: AbortSignal.timeout(afterMs) })];
    } catch (error) {
      if (error.name === "TimeoutError") tally("dropped callers");
      else if (error.code !== "daemon_unavailable") throw error;
      return [];
    }
  }

  async function cancel(selector) {
    if (!plan.cancel) return [];
    while (
      plan.cancel.from === "work" &&
      /queued|backend|prepare/.test((await insist("dispatch_inspect", selector)).phase)
    ) {
      await sleep(RETRY_MS);
    }
    await sleep(plan.cancel.afterMs);
    try {
      return [await insist("dispatch_cancel", selector)];
    } catch (error) {
      if (error.code !== "wrong_state") throw error;
      return [];
    }
  }

  const request = { ...plan.request, repo_path: repo };
  const starts = [
    ...(await hangUp("dispatch_start", request, plan.dropStartAfterMs)),
    await insist("dispatch_start", request),
  ];
  tally("accepted");
  const selector = { invocation_id: starts.at(-1).invocation_id };
  const [cancels, waits] = await Promise.all([
    cancel(selector),
    hangUp("dispatch_wait", selector, plan.dropWaitAfterMs),
  ]);
  return {
    cancelAccepted: cancels.length > 0,
    answers: [...starts, ...cancels, ...waits, await insist("dispatch_wait", selector)],
  };
}
