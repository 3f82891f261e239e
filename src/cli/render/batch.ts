import { needsPublishing } from "../../contract/next-step-advice.js";
import type { BatchResult, BatchRow, BatchTask } from "../../contract/public/batch.js";
import type { State } from "../../contract/public/results.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { currentFolder } from "../../util/resolve-path.js";
import { shellQuote } from "../../util/shell-quote.js";
import { renderIntegration } from "./batch-integration.js";
import { joinLines, labelledLine, type OptionalLine, rewordMessageForCli, shortSha } from "./format.js";
import { renderTable, withoutEmptyColumns } from "./table.js";
import { formatShortNeedsList, shortTaskName } from "./task-name.js";

const HEADER = ["TASK", "NEEDS", "HANDLE", "STARTED", "OUTCOME", "CHECKS", "CHANGES", "TOKENS", "COST", "REVIEW"];

const dollars = (cost: number | undefined): string => (cost === undefined ? "" : `$${cost.toFixed(4)}`);

function checksText({ checks_passed, base_passed, base_failures_allowed }: BatchRow): string {
  if (checks_passed === undefined) return "";
  if (!checks_passed) return "failed";
  if (base_failures_allowed) return "no worse";
  return base_passed === false ? "fixed" : "passed";
}

function costText({ tokens, cost_usd, unpriced_tokens }: BatchRow): string {
  if (cost_usd === undefined) return tokens ? "unpriced" : "";
  return `${dollars(cost_usd)}${unpriced_tokens ? "+" : ""}`;
}

function taskCells(row: BatchRow, task: BatchTask): string[] {
  const { changes } = row;
  return [
    shortTaskName(task),
    formatShortNeedsList(task),
    row.handle,
    row.started_now ? "now" : "earlier",
    `${row.kind ?? row.state}${row.phase ? ` (${row.phase})` : ""}${row.stale ? ", stale" : ""}${row.cleaned_up ? ", cleaned up" : ""}`,
    checksText(row),
    changes?.files
      ? `${changes.files} ${changes.files === 1 ? "file" : "files"} +${changes.insertions} -${changes.deletions}`
      : "",
    row.tokens === undefined ? "" : formatCount(row.tokens),
    costText(row),
    row.review_flags?.join(", ") ?? "",
  ];
}

function publishingLine(row: BatchRow): string | undefined {
  const { handle, publish, pull_request } = row;
  if (needsPublishing(row)) return `Not published: ${handle} (${publish?.reason}); see \`agentbox explain ${handle}\`.`;
  return pull_request && `Pull request of ${handle}: ${pull_request.url}`;
}

function totalsText({ totals }: BatchResult): string {
  const states = (["completed", "failed", "cancelled", "running"] as const).filter((state) => totals[state] > 0);
  const { cost_usd, unpriced_tasks } = totals;
  const unpriced =
    cost_usd !== undefined && unpriced_tasks ? ` plus unpriced work in ${pluralize(unpriced_tasks, "task")}` : "";
  const spent = [`${formatCount(totals.tokens)} tokens`, `${dollars(cost_usd)}${unpriced}`].filter(Boolean).join(", ");
  return `${states.map((state) => `${totals[state]} ${state}`).join(", ")}; ${totals.started_now} started now; ${spent}.`;
}

function integratedBranchSteps(
  { batch_id, integration, warnings }: BatchResult,
  repo: string | undefined,
): OptionalLine[] {
  const { branch, base } = integration ?? {};
  if (!branch || integration?.pull_request) return [];
  const git = repo === undefined || repo === currentFolder() ? "git" : `git -C ${shellQuote(repo)}`;
  const isElsewhere = repo === undefined || warnings.some(({ code }) => code === "not_fetched");
  return [
    isElsewhere && labelledLine("fetch", `agentbox fetch ${batch_id}`),
    labelledLine("review", `${git} log -p --reverse ${base ? shortSha(base) : "HEAD"}..${branch}`),
    integration?.checks?.passed !== false && labelledLine("merge", `${git} merge ${branch}`),
  ];
}

/** The commands that make sense after this result. `repo` is undefined for a repository that was named by its URL. */
function batchNextSteps(result: BatchResult, repo: string | undefined): OptionalLine[] {
  const { batch_id: id, state } = result;
  const steps =
    state === "running"
      ? [labelledLine("wait", `agentbox dispatch wait ${id}`), labelledLine("cancel", `agentbox dispatch cancel ${id}`)]
      : [
          state === "failed" && labelledLine("explain", `agentbox explain ${id}`),
          ...integratedBranchSteps(result, repo),
        ];
  return steps.some(Boolean) ? ["\nNext:", ...steps] : [];
}

function adviceLines({ totals, tasks, state, integrate }: BatchResult): OptionalLine[] {
  const { running, failed, cancelled, started_now, stale = 0 } = totals;
  const branch = tasks.find((row) => row.branch)?.branch;
  const isRunning = running > 0 || state === "running";
  const blocked = tasks.some(({ kind }) => kind === "dependency_failed") ? ", and those that need them" : "";
  return [
    branch && `${integrate ? "The tasks' own branches" : "Branches"} are named like ${branch}.`,
    "`agentbox dispatch inspect HANDLE` gives a task's whole result.",
    isRunning && "Run the batch again, without --retry-failed, to wait for the rest.",
    failed + cancelled > 0 && `--retry-failed runs the failed and cancelled tasks again${blocked}.`,
    stale > 0 &&
      !isRunning &&
      "A stale task was built on work that has changed since; --retry-failed tries again to bring it up to date.",
    started_now === 0 &&
      !isRunning &&
      !integrate &&
      "All of these tasks had already run. To run them again, give a new --idempotency-key.",
  ];
}

const STATE_WORDS: Record<State, string> = {
  running: "is still running",
  completed: "completed",
  failed: "failed",
  cancelled: "was cancelled",
};

/** `tasks` are those of the request. A batch that only integrates branches has none. */
export function renderBatchResult(result: BatchResult, tasks: BatchTask[], repo?: string): string {
  const { batch_id, state, conflicts, integration } = result;
  const rows = result.tasks.map((row, at) => taskCells(row, tasks[row.index ?? at] as BatchTask));
  const hasTasks = rows.length > 0;
  return joinLines([
    hasTasks && `${renderTable(withoutEmptyColumns([HEADER, ...rows], ["NEEDS"]))}\n\n${totalsText(result)}`,
    state && `The batch ${batch_id} ${STATE_WORDS[state]}.`,
    ...result.tasks.map(publishingLine),
    // An integration has dealt with them.
    ...(integration ? [] : conflicts).map((pair) => `Conflict: ${pair.join(" and ")}`),
    ...result.warnings.map(({ message }) => rewordMessageForCli(message)),
    ...(hasTasks ? adviceLines(result) : []),
    ...(integration ? ["", ...renderIntegration(integration)] : []),
    ...batchNextSteps(result, repo),
  ]);
}
