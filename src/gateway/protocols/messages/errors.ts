import type { GatewayError, GatewayErrorReason } from "../../gateway-error.js";
import type { ErrorReply } from "../protocol.js";
import { formatSseEvent } from "../sse.js";

const STATUSES: Record<GatewayErrorReason, number> = {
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

function httpStatus(error: GatewayError): number {
  return error.details.upstreamStatus ?? STATUSES[error.reason];
}

function errorBody(error: GatewayError): { type: string; error: object } {
  const status = httpStatus(error);
  const type = TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  const reworded = error.reason === "overflow" && !error.message.includes(OVERFLOW);
  return { type: "error", error: { type, message: reworded ? `${OVERFLOW}: ${error.message}` : error.message } };
}

export function messagesErrorReply(error: GatewayError): ErrorReply {
  return { status: httpStatus(error), body: JSON.stringify(errorBody(error)) };
}

export function messagesErrorEvent(error: GatewayError): string {
  return formatSseEvent(errorBody(error));
}
