import type { GatewayProblem } from "../contract/internal/gateway-api.js";

export type GatewayErrorReason =
  "unauthorised" | "not_found" | "invalid" | "too_large" | "busy" | "budget" | "overflow" | "unavailable" | "upstream";

interface GatewayErrorDetails {
  /** What the run's meter reports to the server. Absent when the agent's own request was at fault. */
  problem?: GatewayProblem;
  /** Whether the same request may succeed later. */
  retry?: boolean;
  retryAfter?: string;
  upstreamStatus?: number;
  /** The request may have reached the model, which then bills it. */
  billable?: boolean;
}

/** Why a model request failed. Each protocol turns it into its own error format, and the agent sees the message. */
export class GatewayError extends Error {
  override readonly name = "GatewayError";
  readonly reason: GatewayErrorReason;
  readonly details: GatewayErrorDetails;

  constructor(reason: GatewayErrorReason, message: string, details: GatewayErrorDetails = {}) {
    super(message);
    this.reason = reason;
    this.details = details;
  }
}
