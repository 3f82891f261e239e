import { setTimeout as delay } from "node:timers/promises";
import { AgentboxError, hasCode } from "../contract/errors.js";
import type { StepPage, StepsRequest } from "../contract/public/explain-api.js";
import { retry } from "../util/retry.js";
import type { ApiCaller } from "./operations.js";

const POLL_MS = 300;

export interface FollowStepsOptions {
  /** How long to keep retrying while the daemon does not answer. Default: one minute. */
  reconnectMs?: number;
  onLost?(): void;
}

/** Yields pages of steps until the invocation of the first page has ended, even across a restart of the daemon. */
export async function* followSteps(
  call: ApiCaller,
  request: StepsRequest,
  { reconnectMs = 60_000, onLost }: FollowStepsOptions = {},
): AsyncGenerator<StepPage> {
  let page = await call("read_steps", request);
  yield page;
  while (page.more || page.state === "running") {
    if (!page.more) await delay(POLL_MS);
    const { invocation_id, cursor } = page;
    let lostAt: number | undefined;
    const delayMs = (cause: unknown): number | undefined => {
      if (!hasCode(cause, "daemon_unavailable")) return undefined;
      if (lostAt === undefined) onLost?.();
      lostAt ??= performance.now();
      if (performance.now() - lostAt < reconnectMs) return POLL_MS;
      const sentence = `agentbox stopped answering, but the task is kept; once it is up again, run \`agentbox watch ${invocation_id}\`.`;
      throw new AgentboxError("daemon_unavailable", sentence, { cause });
    };
    page = await retry(() => call("read_steps", { invocation_id, cursor, run_id: request.run_id }), { delayMs });
    yield page;
  }
}
