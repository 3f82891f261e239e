import type { IncomingMessage } from "node:http";
import type { V1Status } from "@kubernetes/client-node";
import { AgentboxError } from "../../../../contract/errors.js";
import { errorMessage } from "../../../../util/errors.js";
import { escapeControls } from "../../../../util/escape-controls.js";
import { parseObject, stringOrEmpty } from "../../../../util/json.js";
import { readAtMost } from "../../../../util/read-stream.js";

const MAX_BODY_BYTES = 64 * 1024;
const MAX_REASON_LENGTH = 1000;
const LONGEST_PAUSE_S = 60;

export function clusterUnavailableError(sentence: string, cause?: unknown): AgentboxError {
  return new AgentboxError("engine_unavailable", sentence, { cause });
}

export function connectionError(action: string, cause: unknown): AgentboxError {
  return clusterUnavailableError(
    `The Kubernetes API server could not be reached to ${action}: ${errorMessage(cause)}.`,
    cause,
  );
}

/** A status's message may quote a webhook or a node. */
export function escapedStatusMessage(status: V1Status): string {
  return escapeControls(stringOrEmpty(status.message).trim().slice(0, MAX_REASON_LENGTH)).replace(/\.$/, "");
}

/**
 * A quota's 403 has the same reason as any other and no cause, so only its text tells it apart. The match is anchored,
 * since a denial by a webhook or a policy may quote anything further on.
 */
export function isOverQuota({ code, details, message }: V1Status): boolean {
  const start = `${details?.kind} "${details?.name}" is forbidden: `;
  const causes = ["exceeded quota: ", "status unknown for quota: "];
  return code === 403 && causes.some((cause) => stringOrEmpty(message).startsWith(start + cause));
}

/** 401 is a token that is being rotated, and 409 a race between updates of a quota. */
function mayWorkLater(status: V1Status): boolean {
  const { code = 500 } = status;
  return code >= 500 || [401, 408, 409, 410, 429].includes(code) || isOverQuota(status);
}

/** An answer other than success. `action` completes "to …". */
export class ApiError extends AgentboxError {
  readonly status: V1Status;

  constructor(action: string, status: V1Status) {
    const later = mayWorkLater(status);
    const reason = escapedStatusMessage(status) || `HTTP status ${status.code}`;
    const pauseS = Math.min(Number(status.details?.retryAfterSeconds) || 1, LONGEST_PAUSE_S);
    super(
      later ? "engine_unavailable" : "spawn",
      `Kubernetes ${later ? "cannot now" : "refuses to"} ${action}: ${reason}.`,
      status.code === 429 ? { retryAt: Date.now() + pauseS * 1000 } : {},
    );
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.status.code ?? 0);
}

/** The body is a Status from the API server itself, but may be anything from a proxy or a node. */
export async function readApiError(action: string, response: IncomingMessage): Promise<ApiError> {
  const text = (await readAtMost(response, MAX_BODY_BYTES).catch(() => undefined))?.toString() ?? "";
  const status: V1Status = parseObject(text) ?? { message: text };
  const retryAfterSeconds = Number(response.headers["retry-after"]) || status.details?.retryAfterSeconds;
  return new ApiError(action, {
    ...status,
    code: response.statusCode,
    details: { ...status.details, retryAfterSeconds },
  });
}
