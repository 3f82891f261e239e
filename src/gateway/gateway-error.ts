import type { GatewayProblem } from "../contract/internal/gateway-api.js";

export type GatewayErrorReason =
  "unauthorised" | "not_found" | "invalid" | "too_large" | "busy" | "budget" | "overflow" | "unavailable" | "upstream";

export interface GatewayErrorDetails {
  /** What the run's meter shows. Absent when the mistake is the agent's own. */
  problem?: GatewayProblem;
  /** Whether the same request may succeed later. */
  retry?: boolean;
  retryAfter?: string;
  upstreamStatus?: number;
  /** The request may have reached the model, which then bills it. */
  billable?: boolean;
}

/** Why a model request gets no answer, in no protocol's dialect yet. The message goes to the agent. */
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
