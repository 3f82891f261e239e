import {
  COMMIT_DROP_REASONS,
  type CommitDropReason,
  type EvaluationList,
  type EvaluationReport,
  type MineCommitsResult,
  type ModelEscalationOrder,
  type PairScore,
} from "../../contract/public/evaluation-api.js";
import {
  describeComparisons,
  formatEscalationFlags,
  formatFailureKindCounts,
  nameOfPair,
} from "../../contract/public/evaluation-text.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { shellQuote } from "../../util/shell-quote.js";
import { formatElapsedTime, formatPercent, formatUsd, joinLines, rewordMessageForCli } from "./format.js";
import { formatCsvRow, renderTable, withoutEmptyColumns } from "./table.js";

export function renderMinedEvaluationTasks(
  { repo, tasks, dropped, commits, tried, seconds, warnings }: MineCommitsResult,
  file: string,
): string {
  const byReason = (Object.keys(COMMIT_DROP_REASONS) as CommitDropReason[]).flatMap((reason) => {
    const count = dropped.filter((each) => each.reason === reason).length;
    return count > 0 ? [[`  ${formatCount(count)}`, reason, COMMIT_DROP_REASONS[reason]]] : [];
  });
  const checked = dropped.flatMap(({ commit, reason, check, subject }) =>
    check ? [[`  ${commit.slice(0, 8)}`, reason, check, subject]] : [],
  );
  const time = formatElapsedTime(seconds);
  return joinLines([
    `${repo}: ${pluralize(tasks.length, "task")} from ${pluralize(commits, "commit")}, of which ${formatCount(tried)} ran in the sandbox, in ${time}.`,
    byReason.length > 0 && `\nDropped, since the commit:\n${renderTable(byReason, [true])}`,
    checked.length > 0 && `\nDropped by a check, which \`agentbox explain HANDLE\` shows:\n${renderTable(checked)}`,
    ...warnings.map(({ message }) => `\n${rewordMessageForCli(message).replace("max_commits", "--max-commits")}`),
    tasks.length > 0 && `\nRead ${file}, and then run: agentbox eval run ${shellQuote(file)} --model NAME`,
  ]);
}

function scoreRow(score: PairScore, tries: number): string[] {
  const { agent, model, solved, solved_rate, interval, per_solved: each, missing } = score;
  const cost = each && (each.cost_usd === undefined ? "unpriced" : formatUsd(each.cost_usd));
  return [
    ...[agent, model, `${solved}/${score.tries}`, formatPercent(solved_rate)],
    interval?.map(formatPercent).join(" to ") ?? "-",
    tries > 1 ? `${score.solved_in_any_try}/${score.tasks}` : "",
    ...(each ? [cost as string, formatCount(Math.round(each.tokens)), each.minutes.toFixed(1)] : ["-", "-", "-"]),
    formatFailureKindCounts(score.failures),
    formatFailureKindCounts({ ...score.not_counted, "not ended": missing }),
  ];
}

function ladderLines(ladder: ModelEscalationOrder): string {
  const { tasks, solved_rate, per_task } = ladder;
  const { cost_usd, tokens } = per_task;
  const cost = cost_usd === undefined ? `${pluralize(Math.round(tokens), "token")}` : formatUsd(cost_usd);
  const forecast = `${formatPercent(solved_rate)} of ${pluralize(tasks, "task")}, at ${cost} a task`;
  return `\nThe cheapest way to solve the most (${forecast}):\n  ${formatEscalationFlags(ladder)}`;
}

export function renderEvaluation(report: EvaluationReport): string {
  const { evaluation_id: id, repo, state, tasks, tries, pairs, ladder, outcomes = [] } = report;
  const anyTry = `IN ${tries} TRIES`;
  const header = ["AGENT", "MODEL", "SOLVED", "RATE", "95% INTERVAL", anyTry, "COST", "TOKENS", "MINUTES"];
  const rows = [[...header, "FAILURES", "NOT COUNTED"], ...pairs.map((score) => scoreRow(score, tries))];
  const comparisons = describeComparisons(report);
  const tryRows = outcomes.map((each) => [
    ...[each.task, each.agent, each.model, String(each.try), each.handle],
    each.solved ? "solved" : `${each.kind}${each.solved === undefined ? " (not counted)" : ""}`,
  ]);
  return joinLines([
    `${id} (${state}): ${pluralize(tasks, "task")} of ${repo}, ${tries} ${tries === 1 ? "try" : "tries"} each\n`,
    tryRows.length > 0 && `${renderTable([["TASK", "AGENT", "MODEL", "TRY", "HANDLE", "OUTCOME"], ...tryRows])}\n`,
    renderTable(withoutEmptyColumns(rows, [anyTry, "FAILURES", "NOT COUNTED"])),
    "Cost, tokens and minutes are for each solved task, and include the tries that failed.",
    comparisons.length > 0 && `\n${comparisons.join("\n")}`,
    ladder && ladderLines(ladder),
    "",
    ...report.warnings.map(({ message }) => message),
  ]);
}

/** A row for each pair. An empty cost is one that is not known. */
export function formatEvaluationCsv({ pairs }: EvaluationReport): string {
  const rows = pairs.map(
    ({ agent, model, tasks, tries, solved, solved_rate, interval, spent, per_solved, ...score }) => ({
      ...{ agent, model, tasks, tries, solved, solved_rate, interval_low: interval?.[0], interval_high: interval?.[1] },
      solved_in_any_try: score.solved_in_any_try,
      ...{ cost_usd: spent.cost_usd, tokens: spent.tokens, minutes: spent.minutes },
      cost_usd_per_solved: per_solved?.cost_usd,
      tokens_per_solved: per_solved?.tokens,
      minutes_per_solved: per_solved?.minutes,
      ...{
        failures: formatFailureKindCounts(score.failures),
        not_counted: formatFailureKindCounts(score.not_counted),
        missing: score.missing,
      },
    }),
  );
  return [Object.keys(rows[0] ?? {}), ...rows.map((row) => Object.values(row))].map(formatCsvRow).join("\n");
}

export function renderEvaluationList({ evaluations }: EvaluationList): string {
  if (evaluations.length === 0) return "There are no evaluations.";
  const rows = evaluations.map(({ evaluation_id, state, started_at, tasks, repo, pairs }) => [
    ...[evaluation_id, state, started_at.slice(0, 10), String(tasks), repo],
    pairs.map(nameOfPair).join(", "),
  ]);
  return renderTable([["ID", "STATE", "STARTED", "TASKS", "REPOSITORY", "PAIRS"], ...rows]);
}
