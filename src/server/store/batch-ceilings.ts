import type { BatchCeilings } from "../../contract/internal/gateway-api.js";
import type { Invocation } from "./records.js";
import type { Store } from "./store.js";

export const hasCeiling = (batch: BatchCeilings): boolean =>
  batch.batch_token_budget !== undefined || batch.batch_max_cost_usd !== undefined;

/** A follow-up that a user sent has only its own budget. */
export const countsTowardsBatchCeilings = ({ batch, previousId }: Invocation): boolean =>
  batch !== undefined || previousId === undefined;

/** The batch that started an invocation, and each running batch that has taken its task over, as an edited file does. */
export function listApplicableBatchCeilings(store: Store, invocation: Invocation): BatchCeilings[] {
  if (!countsTowardsBatchCeilings(invocation)) return [];
  const { handle, batch } = invocation;
  const ids = [...(batch === undefined ? [] : [batch]), ...store.runningBatchesOf(handle, batch)];
  return ids.map((id) => store.batchCeilings(id));
}
