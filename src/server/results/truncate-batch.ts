import type { BatchResult, BatchRow } from "../../contract/public/batch.js";
import { jsonLength } from "../../util/json.js";
import { truncateList, truncateText } from "./truncate.js";

const SHORT_LABEL_CHARS = 32;
const FEW_FLAGS = 3;
/** The share of the size that is reserved for the conflicts, if they need it. */
const CONFLICTS_SHARE = 0.1;

/** Ever shorter forms of a row. The last has only what a caller needs in order to ask for the rest. */
const CUTS: ((row: BatchRow) => BatchRow)[] = [
  (row): BatchRow => row,
  (row): BatchRow => ({ ...row, label: row.label && truncateText(row.label, SHORT_LABEL_CHARS, "head") }),
  ({ label: _label, changes: _changes, tokens: _tokens, cost_usd: _cost, ...row }): BatchRow => ({
    ...row,
    review_flags: row.review_flags?.slice(0, FEW_FLAGS),
  }),
  ({ handle, state, started_now }): BatchRow => ({ handle, state, started_now }),
];

/** Fits a batch's result into `maxChars` of JSON. Every row loses its details before any row is lost. */
export function truncateBatchResult(whole: BatchResult, maxChars: number): BatchResult {
  if (jsonLength(whole) <= maxChars) return whole;
  const availableChars = maxChars - jsonLength({ ...whole, tasks: [], conflicts: [] });
  const rowChars = availableChars - Math.min(jsonLength(whole.conflicts), availableChars * CONFLICTS_SHARE);
  const versions = CUTS.map((cut) => whole.tasks.map(cut));
  const tasks = versions.find((rows) => jsonLength(rows) <= rowChars) ?? truncateList(versions.at(-1) ?? [], rowChars);
  return {
    ...whole,
    tasks,
    conflicts: truncateList(whole.conflicts, availableChars - jsonLength(tasks)),
    truncated: true,
  };
}
