import type { BatchResult, BatchRow } from "../../contract/public/batch.js";
import type { Integration, LeftOutTask } from "../../contract/public/integration.js";
import type { Warning } from "../../contract/public/results.js";
import { jsonLength } from "../../util/json.js";
import { findLargestFittingCount, truncateList, truncateText } from "./truncate.js";

const SHORT_LABEL_CHARS = 32;
const FEW_FLAGS = 3;
/** A batch of this size keeps a row for every task, however short that makes them. */
const ALWAYS_LISTED = 100;
/** The shares of the size that these lists get before the rows do. What the rows leave goes back to them. */
const SHARES = { leftOut: 0.3, included: 0.1, conflicts: 0.1 };

const withShortLabel = (row: BatchRow): BatchRow => ({
  ...row,
  label: row.label && truncateText(row.label, SHORT_LABEL_CHARS, "head"),
});

function withoutFigures(row: BatchRow): BatchRow {
  const {
    pull_request: _pull,
    changes: _changes,
    tokens: _tokens,
    cost_usd: _cost,
    unpriced_tokens: _unpriced,
    ...rest
  } = row;
  return { ...withShortLabel(rest), review_flags: row.review_flags?.slice(0, FEW_FLAGS) };
}

/** Only what a caller needs in order to ask for the rest. */
const bare = ({ handle, state, started_now }: BatchRow): BatchRow => ({ handle, state, started_now });

const NO_ATTENTION = 4;

/** Lower is more urgent. A cause comes before the tasks that only suffer from it. */
function urgency(row: BatchRow, leftOut: Set<string | undefined>): number {
  if (row.state === "failed") return row.kind === "dependency_failed" ? 3 : 0;
  if (row.stale || leftOut.has(row.handle) || (row.publish && row.publish.reason !== undefined)) return 1;
  if (row.review_flags || row.conflicts) return 2;
  return row.state === "cancelled" ? 3 : NO_ATTENTION;
}

function leftOutUrgency({ reason }: LeftOutTask): number {
  return ["failed", "cancelled", "cleaned_up", "dependency_left_out", "no_changes"].indexOf(reason);
}

/** All rows in the fullest form that fits, or else those that most need attention. They keep the order of the request. */
function fitRows({ tasks, integration, state }: BatchResult, maxChars: number): BatchRow[] {
  const leftOut = new Set(integration?.left_out.filter((task) => leftOutUrgency(task) < 0).map(({ handle }) => handle));
  // While a batch runs, a caller who waits for any task is after those that have just ended.
  const rank = (row: BatchRow): number => (state === "running" && row.newly_ended ? -1 : urgency(row, leftOut));
  const forms = [
    (row: BatchRow): BatchRow => row,
    withShortLabel,
    withoutFigures,
    (row: BatchRow): BatchRow => (rank(row) < NO_ATTENTION ? withoutFigures(row) : bare(row)),
    ...(tasks.length <= ALWAYS_LISTED ? [bare] : []),
  ];
  const form = forms.find((each) => jsonLength(tasks.map(each)) <= maxChars);
  if (form) return tasks.map(form);
  const byUrgency = tasks.map((row, index) => ({ index, ...withoutFigures(row) })).sort((a, b) => rank(a) - rank(b));
  return truncateList(byUrgency, maxChars).sort((a, b) => a.index - b.index);
}

function withLists(
  whole: BatchResult,
  lists: Pick<BatchResult, "tasks" | "conflicts"> & Pick<Integration, "included" | "left_out">,
): BatchResult {
  const { tasks, conflicts, included, left_out } = lists;
  const integration = whole.integration && { ...whole.integration, included, left_out };
  return { ...whole, tasks, ...(integration && { integration }), conflicts, truncated: true };
}

const withWarning = (result: BatchResult, message: string): BatchResult => ({
  ...result,
  warnings: [...result.warnings, { code: "truncated", message } satisfies Warning],
});

function truncateDryRun(
  whole: BatchResult,
  dryRun: NonNullable<BatchResult["dry_run"]>,
  maxChars: number,
): BatchResult {
  const message =
    "The order is cut short for size, but the totals cover all tasks; `agentbox batch --dry-run` prints it all.";
  const frame = withWarning({ ...whole, dry_run: { ...dryRun, order: [] }, truncated: true }, message);
  return { ...frame, dry_run: { ...dryRun, order: truncateList(dryRun.order, maxChars - jsonLength(frame)) } };
}

/** Fits a batch's result into `maxChars` of JSON. The totals and the integration's outcome always stay. */
export function truncateBatchResult(whole: BatchResult, maxChars: number): BatchResult {
  if (jsonLength(whole) <= maxChars) return whole;
  if (whole.dry_run) return truncateDryRun(whole, whole.dry_run, maxChars);
  const advice = "Some was left out for size; for all of it, page through dispatch_inspect with batch_id and offset 0.";
  const frame = withWarning(withLists(whole, { tasks: [], conflicts: [], included: [], left_out: [] }), advice);
  const all = {
    leftOut: whole.integration?.left_out.toSorted((a, b) => leftOutUrgency(a) - leftOutUrgency(b)) ?? [],
    included: whole.integration?.included ?? [],
    conflicts: whole.conflicts,
  };
  const available = maxChars - jsonLength(frame);
  const reserved = (name: keyof typeof SHARES): number => Math.min(jsonLength(all[name]), available * SHARES[name]);
  let left = available - reserved("leftOut") - reserved("included") - reserved("conflicts");
  const take = <T>(reserve: number, shorten: (chars: number) => T[]): T[] => {
    const list = shorten(left + reserve);
    left += reserve - jsonLength(list);
    return list;
  };
  return withLists(frame, {
    tasks: take(0, (chars) => fitRows(whole, chars)),
    left_out: take(reserved("leftOut"), (chars) => truncateList(all.leftOut, chars)),
    included: take(reserved("included"), (chars) => truncateList(all.included, chars)),
    conflicts: take(reserved("conflicts"), (chars) => truncateList(all.conflicts, chars)),
  });
}

/** The same stretch of each of the result's lists, from `offset` and as long as fits. No entry is shortened. */
export function pageOfBatchResult(whole: BatchResult, offset: number, maxChars: number): BatchResult {
  const { tasks, conflicts, integration: { included = [], left_out = [] } = {} } = whole;
  const longest = Math.max(tasks.length, conflicts.length, included.length, left_out.length);
  const page = (count: number): BatchResult => {
    const part = <T>(list: T[]): T[] => list.slice(offset, offset + count);
    const rows = part(tasks).map((row, at) => ({ index: offset + at, ...row }));
    const lists = { tasks: rows, conflicts: part(conflicts), included: part(included), left_out: part(left_out) };
    const next_offset = offset + count < longest ? offset + count : undefined;
    return { ...withLists(whole, lists), truncated: offset > 0 || next_offset !== undefined, next_offset };
  };
  const fitting = findLargestFittingCount(
    Math.max(0, longest - offset),
    (count) => jsonLength(page(count)) <= maxChars,
  );
  // A page without entries would be asked for again and again.
  return page(Math.max(1, fitting));
}
