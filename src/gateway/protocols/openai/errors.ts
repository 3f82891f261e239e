import type { GatewayError, GatewayErrorReason } from "../../gateway-error.js";
import type { ErrorReply } from "../protocol-interface.js";

const CODES: Record<GatewayErrorReason, string> = {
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
function httpStatus({ reason, details }: GatewayError): number {
  if (reason === "unauthorised") return 401;
  if (reason === "busy") return 429;
  return details.retry ? (details.upstreamStatus ?? 502) : 400;
}

export function toOpenAiError(error: GatewayError): { message: string; type: string; param: null; code: string } {
  const status = httpStatus(error);
  const type = status === 429 ? "rate_limit_error" : status < 500 ? "invalid_request_error" : "server_error";
  return { message: error.message, type, param: null, code: CODES[status === 429 ? "busy" : error.reason] };
}

export function openAiErrorReply(error: GatewayError): ErrorReply {
  return { status: httpStatus(error), body: JSON.stringify({ error: toOpenAiError(error) }) };
}
