import type { GatewayProblem } from "../contract/internal/gateway-api.js";

export type FaultReason =
  "unauthorised" | "not_found" | "invalid" | "too_large" | "busy" | "budget" | "overflow" | "unavailable" | "upstream";

export interface FaultDetails {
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
export class Fault extends Error {
  override readonly name = "Fault";
  readonly reason: FaultReason;
  readonly details: FaultDetails;

  constructor(reason: FaultReason, message: string, details: FaultDetails = {}) {
    super(message);
    this.reason = reason;
    this.details = details;
  }
}
