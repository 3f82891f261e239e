import type { Fault, FaultReason } from "../../fault.js";
import type { ErrorReply } from "../protocol.js";

const CODES: Record<FaultReason, string> = {
  unauthorised: "invalid_api_key",
  not_found: "not_found",
  invalid: "invalid_request",
  too_large: "request_too_large",
  busy: "rate_limit_exceeded",
  budget: "budget_exhausted",
  overflow: "context_length_exceeded",
  unavailable: "backend_unavailable",
  upstream: "upstream_error",
};

/** 400 is the one status at which both Codex and Grok stop at once and show the message. */
function statusOf({ reason, details }: Fault): number {
  if (reason === "unauthorised") return 401;
  if (reason === "busy") return 429;
  return details.retry ? (details.upstreamStatus ?? 502) : 400;
}

export function errorOf(fault: Fault): { message: string; type: string; param: null; code: string } {
  const status = statusOf(fault);
  const type = status === 429 ? "rate_limit_error" : status < 500 ? "invalid_request_error" : "server_error";
  return { message: fault.message, type, param: null, code: CODES[status === 429 ? "busy" : fault.reason] };
}

export function errorReply(fault: Fault): ErrorReply {
  return { status: statusOf(fault), body: JSON.stringify({ error: errorOf(fault) }) };
}
