import { errorMessage, hasErrnoCode } from "../util/errors.js";

/** Why a run failed. Each is a stable name that callers may branch on. */
export const FAILURE_KINDS = [
  "timeout",
  "stalled",
  "max_turns",
  "stuck",
  "budget_exhausted",
  "daily_cap",
  "out_of_memory",
  "disk_full",
  "server",
  "context_overflow",
  "incomplete_reply",
  "backend_unavailable",
  "spawn",
  "containment_unavailable",
  "interrupted",
  "agent_error",
  "envelope_error",
  "schema_violation",
  "stream_limit",
  "repository",
  "setup_failed",
  "checks_failed",
  "dependency_failed",
  "merge_failed",
] as const;
export type FailureKind = (typeof FAILURE_KINDS)[number];

export const FAILURE_REASONS = ["outage", "empty_account", "batch_ceiling"] as const;

/** A failure kind with the sentence that says what to do about it. */
export interface Failure {
  kind: FailureKind;
  message: string;
  /** A cause that the kind does not tell apart, and that changes the advice. It is not public. */
  reason?: (typeof FAILURE_REASONS)[number] | undefined;
}

/** What to do about a ceiling that stopped a task of a batch. */
export function higherBatchCeilingAdvice(ceiling: string): string {
  return `run the batch again with retry_failed and a higher ${ceiling}`;
}

export function stuckInLoopFailure(model: string): Failure {
  const message = `Model ${model} kept repeating the same calls with the same results, even after a warning; continue the task with a hint at what to do instead, or use a stronger model.`;
  return { kind: "stuck", message };
}

export const EXIT_CODES = {
  ok: 0,
  checksFailed: 1,
  usage: 64,
  state: 65,
  unavailable: 69,
  failed: 70,
  notPublished: 73,
  nested: 75,
} as const;

const REFUSALS = {
  invalid_request: { status: 400, exit: EXIT_CODES.usage },
  unknown_model: { status: 400, exit: EXIT_CODES.usage },
  unknown_agent: { status: 400, exit: EXIT_CODES.usage },
  repository_refused: { status: 400, exit: EXIT_CODES.usage },
  upload_refused: { status: 400, exit: EXIT_CODES.usage },
  too_large: { status: 413, exit: EXIT_CODES.usage },
  too_many_transfers: { status: 429, exit: EXIT_CODES.unavailable },
  unauthorized: { status: 401, exit: EXIT_CODES.state },
  forbidden: { status: 403, exit: EXIT_CODES.usage },
  local_only: { status: 403, exit: EXIT_CODES.usage },
  not_found: { status: 404, exit: EXIT_CODES.usage },
  unknown_skill: { status: 400, exit: EXIT_CODES.usage },
  invalid_config: { status: 500, exit: EXIT_CODES.state },
  invalid_state: { status: 500, exit: EXIT_CODES.state },
  wrong_state: { status: 409, exit: EXIT_CODES.unavailable },
  already_running: { status: 409, exit: EXIT_CODES.unavailable },
  daemon_unavailable: { status: 503, exit: EXIT_CODES.unavailable },
  engine_unavailable: { status: 503, exit: EXIT_CODES.unavailable },
  agent_unavailable: { status: 503, exit: EXIT_CODES.unavailable },
  remote_unavailable: { status: 503, exit: EXIT_CODES.unavailable },
  forge_refused: { status: 502, exit: EXIT_CODES.failed },
  draining: { status: 503, exit: EXIT_CODES.unavailable },
  disk_full: { status: 507, exit: EXIT_CODES.unavailable },
  nested_start: { status: 403, exit: EXIT_CODES.nested },
  internal: { status: 500, exit: EXIT_CODES.failed },
} as const;

/** A refusal's code, or the kind of failure that a step ran into. */
export type ErrorCode = keyof typeof REFUSALS | FailureKind;

/** The one error that agentbox throws on purpose. Its message is a sentence for the caller. */
export class AgentboxError extends Error {
  override readonly name = "AgentboxError";
  readonly code: ErrorCode;
  readonly batchTask: BatchTaskRefusal | undefined;
  /** The time before which another try is no use, in epoch milliseconds. */
  readonly retryAt: number | undefined;

  constructor(
    code: ErrorCode,
    message: string,
    options?: ErrorOptions & { batchTask?: BatchTaskRefusal; retryAt?: number },
  ) {
    super(message, options);
    this.code = code;
    this.batchTask = options?.batchTask;
    this.retryAt = options?.retryAt;
  }

  get httpStatus(): number {
    return isRefusal(this.code) ? REFUSALS[this.code].status : 500;
  }

  get exitCode(): number {
    return isRefusal(this.code) ? REFUSALS[this.code].exit : EXIT_CODES.failed;
  }

  toJSON(): ErrorBody {
    return {
      error: this.message,
      code: this.code,
      ...(this.batchTask && { batch_task: this.batchTask }),
      ...(this.retryAt !== undefined && { retry_at: this.retryAt }),
    };
  }
}

/** An error as it crosses a socket, and as `--json` and MCP show it. */
export interface ErrorBody {
  error: string;
  code: ErrorCode;
  batch_task?: BatchTaskRefusal;
  retry_at?: number;
}

/** Which task of a batch was refused, counting from 0, and why. */
interface BatchTaskRefusal {
  index: number;
  reason: string;
}

function isRefusal(code: string): code is keyof typeof REFUSALS {
  return Object.hasOwn(REFUSALS, code);
}

export function isFailureKind(code: string): code is FailureKind {
  return (FAILURE_KINDS as readonly string[]).includes(code);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is AgentboxError {
  return error instanceof AgentboxError && codes.includes(error.code);
}

/** Whether one of agentbox's processes, or the Docker engine, cannot be reached at the moment. */
export function isDaemonOrEngineUnavailable(error: unknown): boolean {
  return hasCode(error, "daemon_unavailable", "engine_unavailable");
}

export function diskFullError(cause?: unknown): AgentboxError {
  const sentence = "The disk that holds data_dir is full; free some space and try again.";
  return new AgentboxError("disk_full", sentence, { cause });
}

/** Gives anything thrown a code and a sentence. */
export function toAgentboxError(error: unknown): AgentboxError {
  if (error instanceof AgentboxError) return error;
  if (hasErrnoCode(error, "ENOSPC", "EDQUOT", "SQLITE_FULL")) return diskFullError(error);
  return new AgentboxError("internal", `agentbox hit an unexpected error: ${errorMessage(error)}`, { cause: error });
}

/** Rebuilds an error from its wire form. A code from a later release becomes `internal`. */
export function fromErrorBody(body: unknown): AgentboxError {
  const { error, code, batch_task, retry_at } = (body ?? {}) as Partial<ErrorBody>;
  const known = typeof code === "string" && (isRefusal(code) || isFailureKind(code));
  return new AgentboxError(
    known ? code : "internal",
    typeof error === "string" ? error : "agentbox answered with an error that it did not explain.",
    { batchTask: batch_task, retryAt: retry_at },
  );
}
