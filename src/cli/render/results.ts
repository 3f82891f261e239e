import { COMMAND_NOT_FOUND_EXIT_CODE, countsAsCheckVerdict } from "../../contract/next-step-advice.js";
import type { OperationName, Response } from "../../contract/public/api.js";
import { describeMends } from "../../contract/public/describe-reply-mends.js";
import type { DrainResult, GcResult, MergedCleanupResult } from "../../contract/public/maintenance-api.js";
import type {
  CheckResult,
  CleanupResult,
  DiffStats,
  ModelList,
  ModelStatus,
  Result,
  Timings,
} from "../../contract/public/results.js";
import { formatTestCounts, formatTestNames } from "../../contract/public/test-results-text.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { formatBytes } from "../../util/units.js";
import { renderExplanation } from "./explanation.js";
import {
  escapeNewlines,
  formatPercent,
  formatSeconds,
  formatTokensPerSecond,
  formatTokenUsage,
  joinLines,
  labelledLine,
  type OptionalLine,
  quoteUntrusted,
  renderPublishStatus,
  renderWarnings,
  rewordMessageForCli,
  shortSha,
} from "./format.js";
import { renderModelProbe } from "./model-probe.js";
import { checkNextSteps, taskNextSteps } from "./next-steps.js";
import { renderTable, withoutEmptyColumns } from "./table.js";
import { renderTaskList } from "./task-list.js";

export function renderDrainResult({ draining, running }: DrainResult): string {
  if (!draining) return "agentbox accepts new work.";
  const state = running === 0 ? "nothing is running" : `${pluralize(running, "task")} still queued or running`;
  return `agentbox refuses new work; ${state}. \`agentbox drain --undo\` makes it accept work again.`;
}

export function renderGcResult(result: GcResult): string {
  const { dry_run, tasks, base_checks, images, mirrors, mirror_bytes = 0, cache_bytes, kept } = result;
  const amounts = `${pluralize(tasks, "task")}, ${pluralize(base_checks, "base check")} and ${pluralize(images.length, "image")}`;
  return [
    `${dry_run ? "Would remove" : "Removed"} ${amounts}.`,
    ...images.map((tag) => `  ${tag}`),
    ...(mirrors
      ? [`${dry_run ? "Would remove" : "Removed"} ${pluralize(mirrors, "mirror")} (${formatBytes(mirror_bytes)}).`]
      : []),
    ...(cache_bytes === undefined
      ? []
      : [`${dry_run ? "Would remove" : "Removed"} ${formatBytes(cache_bytes)} of caches.`]),
    ...kept.map(({ handle, user, reason }) => `Kept ${handle} of ${user}: ${reason}`),
  ].join("\n");
}

export function renderMergedCleanup({ dry_run, deleted, kept }: MergedCleanupResult): string {
  const lines = [
    ...deleted.map(({ branch, commit }) =>
      dry_run ? `Would delete ${branch}.` : `Deleted ${branch}${commit ? ` (was ${shortSha(commit)})` : ""}.`,
    ),
    ...kept.map(({ branch, reason }) => `Kept ${branch}: ${reason}`),
  ];
  return lines.join("\n") || "There are no merged agent branches to remove.";
}

function timingsText(timings: Timings): string {
  const steps = (["wait", "prepare", "run", "collect", "check"] as const).flatMap((step) => {
    const value = timings[`${step}_seconds`];
    return value === undefined ? [] : `${step} ${formatSeconds(value)}`;
  });
  return `${formatSeconds(timings.wall_seconds)} (${steps.join(", ")})`;
}

function headline({ handle, state, phase, kind, error, wait_reason }: Result): string {
  if (state === "running") return `${handle} is still running (${wait_reason ?? phase}).`;
  return `${handle} ${state}${kind ? ` (${kind})` : ""}${error ? `: ${rewordMessageForCli(error)}` : "."}`;
}

function checksText({ command, passed, base_passed, base_failures_allowed }: NonNullable<Result["checks"]>): string {
  const base = base_passed === undefined ? "" : ` (the base ${base_passed ? "passes" : "fails"} them)`;
  const before = base_failures_allowed ? " by allow_base_failures (the tests that fail also fail on the base)" : base;
  return `${passed ? "passed" : "failed"}${before}${command ? `: ${command}` : ""}`;
}

function roundRows({ runs, state }: Result): OptionalLine[] {
  if (runs.length < 2 || state === "running") return [];
  return runs.map((run) => {
    const outcome = run.cancelled
      ? "cancelled"
      : (run.kind ?? (run.checks_passed ? "passed" : run.commit ? "done" : "no change"));
    const notes = [outcome, ...(run.review_flags ?? []), ...(run.chosen ? ["chosen"] : [])];
    return labelledLine(`round ${run.attempt}.${run.round}`, `${run.agent} on ${run.model}: ${notes.join(", ")}`);
  });
}

/** File names come from the sandbox, so each is kept on its own line. */
const listFiles = (files: { path: string; flag?: string; reason?: string }[] = []): string =>
  files.map(({ path, flag, reason }) => escapeNewlines(`${path}: ${flag ?? reason}`)).join("\n");

const changesText = ({ files, insertions, deletions }: DiffStats): string =>
  `${pluralize(files, "file")}, +${insertions} -${deletions}`;

export function renderTaskResult(result: Result): string {
  const { changes, branch_changes: whole, untrusted, num_turns: turns } = result;
  return joinLines([
    escapeNewlines(headline(result)),
    labelledLine("label", result.label),
    labelledLine("branch", result.branch && `${result.branch}${result.commit ? ` at ${shortSha(result.commit)}` : ""}`),
    labelledLine(
      "changes",
      result.read_only
        ? "none, since it is read-only"
        : changes && `${changesText(changes)}${whole ? ` (the whole branch: ${changesText(whole)})` : ""}`,
    ),
    ...(result.extra_branches ?? []).map(({ branch, commit, files }) =>
      labelledLine("extra", `${branch} at ${shortSha(commit)}, ${pluralize(files, "file")}`),
    ),
    ...renderPublishStatus(result),
    labelledLine("checks", result.checks && checksText(result.checks)),
    labelledLine("tests", formatTestCounts(result.checks?.tests)),
    ...(result.review_flags ?? []).map(({ message }) => labelledLine("review", message)),
    ...roundRows(result),
    labelledLine(
      "agent",
      `${result.agent} on ${result.model}${turns === undefined ? "" : `, ${pluralize(turns, "turn")}`}`,
    ),
    labelledLine("usage", formatTokenUsage(result.usage)),
    labelledLine("mended", describeMends(result.mends)),
    labelledLine("time", timingsText(result.timings)),
    labelledLine("workspace", result.workspace),
    ...renderWarnings(result.warnings),
    quoteUntrusted("Details", untrusted?.error_detail),
    quoteUntrusted("The checks' output", untrusted?.check_output),
    quoteUntrusted("Tests", formatTestNames(untrusted?.tests)),
    quoteUntrusted("Flagged", listFiles(untrusted?.flagged)),
    quoteUntrusted("The agent's report", untrusted?.report),
    quoteUntrusted("Changed files", untrusted?.diff_stat),
    quoteUntrusted("Left out", listFiles(untrusted?.left_out)),
    untrusted?.truncated && "\nSome of the agent's report or diff was too long to include.",
    ...taskNextSteps(result),
  ]);
}

function checkHeadline({
  handle,
  state,
  phase,
  passed,
  kind,
  timed_out,
  exit_code,
  commit,
  duration_seconds,
}: CheckResult): string {
  const on = `on ${shortSha(commit)}`;
  if (state === "running") return `The check ${handle} is still running ${on} (${phase}), so it has no verdict yet.`;
  if (state === "cancelled") return `The check ${handle} was cancelled ${on}, so it has no verdict.`;
  if (!passed && !countsAsCheckVerdict(kind)) return `The checks could not finish ${on} (${kind}).`;
  const code = exit_code === undefined ? "" : ` with exit code ${exit_code}`;
  const verdict = passed ? "passed" : timed_out ? "timed out" : `failed${code}`;
  return `Checks ${verdict} ${on} in ${formatSeconds(duration_seconds)}.`;
}

export function renderCheckResult(check: CheckResult): string {
  // The headline has all that an ordinary failure's sentence says.
  const error =
    check.kind === "checks_failed" && check.exit_code && check.exit_code !== COMMAND_NOT_FOUND_EXIT_CODE
      ? undefined
      : check.error;
  const output = quoteUntrusted(
    check.untrusted.truncated ? "The end of the output" : "Output",
    check.untrusted.output_tail,
  );
  return joinLines([
    output && `${output.slice(1)}\n`,
    checkHeadline(check),
    labelledLine("command", check.command),
    labelledLine("tests", formatTestCounts(check.tests)),
    labelledLine("error", error && rewordMessageForCli(error)),
    ...renderWarnings(check.warnings),
    quoteUntrusted("Tests", formatTestNames(check.untrusted.tests)),
    ...checkNextSteps(check),
  ]);
}

export function renderCleanupResult(result: CleanupResult): string {
  const { branch, branch_deleted, commit, scratch_removed, extra_branches_deleted = [], warnings = [] } = result;
  const isUnknown = warnings.some(({ code }) => code === "repository_unreachable");
  const ref = branch_deleted
    ? `Deleted ${branch}${commit ? ` (was ${shortSha(commit)})` : ""}`
    : isUnknown
      ? `${branch} was not deleted`
      : `There is no branch ${branch}`;
  return joinLines([
    `${ref}${scratch_removed ? "; its scratch files are removed" : ""}.`,
    ...extra_branches_deleted.map((extra) => `Deleted ${extra.branch} (was ${shortSha(extra.commit)}).`),
    ...renderWarnings(warnings),
  ]);
}

function gpusText({ gpus, gpu_count }: Pick<ModelStatus, "gpus" | "gpu_count">): string {
  if (gpus) return gpus.join(",") || "none";
  return gpu_count ? `any ${gpu_count}` : "";
}

export function renderModelStatus(status: ModelStatus): string {
  const place = status.state === "ready" && status.gpus?.length ? ` on GPU ${gpusText(status)}` : "";
  return joinLines([
    status.error ? rewordMessageForCli(status.error) : `${status.model} is ${status.state}${place}.`,
    quoteUntrusted("The end of its log", status.untrusted?.error_detail),
  ]);
}

function priceText({ price }: ModelList["models"][string]): string {
  if (!price) return "";
  const long = price.long_context;
  const tier = long ? ` ($${long.input}/$${long.output} above ${formatCount(long.above)})` : "";
  return `$${price.input}/$${price.output}${tier}`;
}

export function renderModelList(list: ModelList): string {
  const hasLocal = Object.values(list.models).some(gpusText);
  const rows = Object.entries(list.models).map(([name, model]) => [
    name === list.default ? `${name} (default)` : name,
    model.backend,
    model.state,
    ...(hasLocal ? [gpusText(model)] : []),
    `${model.slots.used}/${model.slots.total}`,
    String(model.queue),
    formatPercent(model.cache_hit_rate),
    formatTokensPerSecond(model.tokens_per_second),
    formatCount(model.token_budget),
    priceText(model),
    model.record ?? "",
    model.description?.trim() ?? "",
  ]);
  const header = [
    "MODEL",
    "BACKEND",
    "STATE",
    "SLOTS",
    "QUEUE",
    "CACHED",
    "TOK/S",
    "TOKEN BUDGET",
    "PRICE IN/OUT",
    "RECORD",
    "DESCRIPTION",
  ];
  return renderTable(withoutEmptyColumns([hasLocal ? header.toSpliced(3, 0, "GPUS") : header, ...rows], ["RECORD"]));
}

/** The text for people that each operation's command prints. */
export const RENDERERS_BY_OPERATION: { [Name in OperationName]?: (response: Response<Name>) => string } = {
  delegate_task: renderTaskResult,
  run_checks: renderCheckResult,
  cleanup_delegation: renderCleanupResult,
  deliver_task: renderTaskResult,
  retry_task: renderTaskResult,
  cleanup_merged: renderMergedCleanup,
  drain: renderDrainResult,
  gc: renderGcResult,
  explain_task: renderExplanation,
  list_models: renderModelList,
  load_model: renderModelStatus,
  unload_model: renderModelStatus,
  probe_model: renderModelProbe,
  list_delegations: renderTaskList,
};
