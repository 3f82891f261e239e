import type { BatchRequest, BatchTask } from "../../contract/public/batch.js";
import type { DryRun, DryRunAction, DryRunTask } from "../../contract/public/dry-run.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { joinLines } from "./format.js";
import { renderTable, withoutEmptyColumns } from "./table.js";
import { formatShortNeedsList, shortTaskName } from "./task-name.js";

const HEADER = ["STEP", "TASK", "NEEDS", "ACTION", "HANDLE", "MODELS", "MAX TOKENS", "MAX COST"];

const ACTION_COUNTS: Record<DryRunAction, string> = {
  start: "to start",
  retry: "to retry",
  update: "stale and to bring up to date",
  wait: "already running",
  keep: "already ended",
  blocked: "blocked by a need that did not pass",
};

/** Rounded up, since it is a bound. The inner rounding drops what floating point added. */
const dollarsAtMost = (usd: number): string => `$${(Math.ceil(Math.round(usd * 1e9) / 1e7) / 100).toFixed(2)}`;

function costCell({ max_cost_usd, unpriced }: DryRunTask): string {
  if (!unpriced) return dollarsAtMost(max_cost_usd);
  return max_cost_usd > 0 ? `${dollarsAtMost(max_cost_usd)}+` : "unpriced";
}

function taskCells(row: DryRunTask, task: BatchTask): string[] {
  const { step, action, handle = "", models, max_tokens } = row;
  const spending = [models.join(", "), formatCount(max_tokens), costCell(row)];
  return [String(step), shortTaskName(task), formatShortNeedsList(task), action, handle, ...spending];
}

function boundSentence({ max_tokens, max_cost_usd, unpriced_models: unpriced }: DryRun): string {
  if (max_tokens === 0) return "It would spend nothing.";
  const tokens = `It can spend at most ${pluralize(max_tokens, "token")}`;
  if (unpriced.length === 0) return `${tokens} and ${dollarsAtMost(max_cost_usd)}.`;
  const others = max_cost_usd > 0 ? ` The other models can cost at most ${dollarsAtMost(max_cost_usd)}.` : "";
  return `${tokens}. The cost is not known, since the config has no price for ${unpriced.join(", ")}.${others}`;
}

export function renderDryRun(
  dryRun: DryRun,
  { tasks, integrate, batch_token_budget, batch_max_cost_usd }: BatchRequest,
): string {
  const { order, actions, steps, limited_by, max_tokens, max_cost_usd } = dryRun;
  const rows = order.map((row) => taskCells(row, tasks[row.index] as BatchTask));
  const counts = Object.entries(ACTION_COUNTS).flatMap(([action, words]) => {
    const count = actions[action as DryRunAction];
    return count ? `${formatCount(count)} ${words}` : [];
  });
  const ceilings = limited_by.map((name) => `--${name.replaceAll("_", "-")}`).join(" and ");
  const hasNoCeiling = ceilings === "" && batch_token_budget === undefined && batch_max_cost_usd === undefined;
  return joinLines([
    renderTable(withoutEmptyColumns([HEADER, ...rows], ["NEEDS", "HANDLE"])),
    `\n${pluralize(tasks.length, "task")} in ${pluralize(steps, "step")}: ${counts.join(", ")}.`,
    integrate && "The work that passes would then be integrated into one branch.",
    boundSentence(dryRun),
    max_cost_usd > 0 &&
      "That prices every token at the highest rate of its task's models, so it will likely cost far less.",
    ceilings !== "" && `The tasks' own limits allow more, so they may be cut short by ${ceilings}.`,
    hasNoCeiling && max_tokens > 0 && "--batch-token-budget and --batch-max-cost-usd set a ceiling over all tasks.",
    "This was a dry run, so nothing was started.",
  ]);
}
