import { setTimeout as delay } from "node:timers/promises";
import { AgentboxError, hasCode } from "../contract/errors.js";
import type { StepPage, StepsRequest } from "../contract/public/explain-api.js";
import type { ApiCaller } from "./operations.js";

const POLL_MS = 300;

export interface FollowOptions {
  /** How long to go on calling a daemon that is lost. Default: one minute. */
  reconnectMs?: number;
  onLost?(): void;
}

/** Gives pages of steps until the task has ended. The first pins the invocation, and the cursor outlasts a restart. */
export async function* followSteps(
  call: ApiCaller,
  request: StepsRequest,
  { reconnectMs = 60_000, onLost }: FollowOptions = {},
): AsyncGenerator<StepPage> {
  let page = await call("read_steps", request);
  let lostAt: number | undefined;
  yield page;
  while (page.more || page.state === "running") {
    if (!page.more || lostAt !== undefined) await delay(POLL_MS);
    try {
      const { invocation_id, cursor } = page;
      page = await call("read_steps", { invocation_id, cursor, run_id: request.run_id });
    } catch (cause) {
      if (!hasCode(cause, "daemon_unavailable")) throw cause;
      if (lostAt === undefined) onLost?.();
      lostAt ??= performance.now();
      if (performance.now() - lostAt < reconnectMs) continue;
      const sentence = `agentbox stopped answering, but the task is kept; once it is up again, run \`agentbox watch ${page.invocation_id}\`.`;
      throw new AgentboxError("daemon_unavailable", sentence, { cause });
    }
    lostAt = undefined;
    yield page;
  }
}
