import type { Fault, FaultReason } from "../../fault.js";
import type { ErrorReply } from "../protocol.js";
import { formatEvent } from "../sse.js";

const STATUSES: Record<FaultReason, number> = {
  unauthorised: 401,
  not_found: 404,
  invalid: 400,
  too_large: 413,
  busy: 429,
  budget: 402,
  overflow: 400,
  unavailable: 502,
  upstream: 502,
};

const TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** Claude Code compacts its history when it reads these words. */
const OVERFLOW = "prompt is too long";

function statusOf(fault: Fault): number {
  return fault.details.upstreamStatus ?? STATUSES[fault.reason];
}

function payloadOf(fault: Fault): { type: string; error: object } {
  const status = statusOf(fault);
  const type = TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  const reworded = fault.reason === "overflow" && !fault.message.includes(OVERFLOW);
  return { type: "error", error: { type, message: reworded ? `${OVERFLOW}: ${fault.message}` : fault.message } };
}

export function errorReply(fault: Fault): ErrorReply {
  return { status: statusOf(fault), body: JSON.stringify(payloadOf(fault)) };
}

export function errorEvent(fault: Fault): string {
  return formatEvent(payloadOf(fault));
}
