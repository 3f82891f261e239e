import type { Logger } from "pino";
import type { AgentboxError } from "../../contract/errors.js";
import { messageOf } from "../../util/errors.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";

/** The calls that ask for work. A refused look-up is not worth a line in the log. */
const LOGGED_WHEN_REFUSED = new Set([
  "delegate_task",
  "delegate_batch",
  "dispatch_start",
  "dispatch_continue",
  "run_checks",
  "onboard_repository",
  "cleanup_delegation",
  "cleanup_merged",
]);

export function logRefusal(
  { delegationLog, log }: { delegationLog: DelegationLogWriter; log: Logger },
  user: string,
  operation: string,
  body: unknown,
  error: AgentboxError,
): void {
  if (!LOGGED_WHEN_REFUSED.has(operation)) return;
  const asked = (key: string): string | undefined => {
    const value = (body as Record<string, unknown> | null | undefined)?.[key];
    return typeof value === "string" ? value.slice(0, 500) : undefined;
  };
  const fields = {
    handle: asked("handle"),
    repo: asked("repo_path"),
    agent: asked("agent"),
    model: asked("model"),
    label: asked("label"),
  };
  try {
    delegationLog.queue("refusal", user, { operation, error: error.message, code: error.code, ...fields });
    delegationLog.flush();
  } catch (failure) {
    log.error(`a refusal was not logged: ${messageOf(failure)}`);
  }
}
