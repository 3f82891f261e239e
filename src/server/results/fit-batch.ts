import type { BatchResult, BatchRow } from "../../contract/public/batch.js";
import { fitList, fitText, jsonLength } from "./fit.js";

const SHORT_LABEL_CHARS = 32;
const FEW_FLAGS = 3;
/** What the rows leave for the pairs, if those need it. */
const CONFLICTS_SHARE = 0.1;

/** From the whole row down to what a caller needs in order to ask for the rest. */
const CUTS: ((row: BatchRow) => BatchRow)[] = [
  (row): BatchRow => row,
  (row): BatchRow => ({ ...row, label: row.label && fitText(row.label, SHORT_LABEL_CHARS, "head") }),
  ({ label: _label, changes: _changes, tokens: _tokens, cost_usd: _cost, ...row }): BatchRow => ({
    ...row,
    review_flags: row.review_flags?.slice(0, FEW_FLAGS),
  }),
  ({ handle, state, started_now }): BatchRow => ({ handle, state, started_now }),
];

/** Fits a batch's result into `maxChars` of JSON. Every row loses its details before any row is lost. */
export function fitBatch(whole: BatchResult, maxChars: number): BatchResult {
  if (jsonLength(whole) <= maxChars) return whole;
  const room = maxChars - jsonLength({ ...whole, tasks: [], conflicts: [] });
  const rowRoom = room - Math.min(jsonLength(whole.conflicts), room * CONFLICTS_SHARE);
  const versions = CUTS.map((cut) => whole.tasks.map(cut));
  const tasks = versions.find((rows) => jsonLength(rows) <= rowRoom) ?? fitList(versions.at(-1) ?? [], rowRoom);
  return { ...whole, tasks, conflicts: fitList(whole.conflicts, room - jsonLength(tasks)), truncated: true };
}
