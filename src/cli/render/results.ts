import type {
  CheckResult,
  CleanupResult,
  DelegationList,
  ModelList,
  ModelProbe,
  ModelStatus,
  Result,
  Timings,
  Warning,
} from "../../contract/public/results.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { shellQuote } from "../../util/shell-quote.js";
import {
  escapeNewlines,
  formatCount,
  formatCountWithNoun,
  formatSeconds,
  joinLines,
  labelledLine,
  type OptionalLine,
  quoteUntrusted,
  shortCommitId,
} from "./format.js";
import { renderTable } from "./table.js";

export const renderWarnings = (warnings: Warning[]): OptionalLine[] =>
  warnings.map(({ message }) => labelledLine("warning", message));

export function formatTokenUsage(usage: Usage): string {
  const fresh = usage.input_tokens + usage.cache_write_tokens;
  const parts = `${formatCount(fresh)} in, ${formatCount(usage.cache_read_tokens)} cached, ${formatCount(usage.output_tokens)} out`;
  const cost = usage.cost_usd === undefined ? "" : `, $${usage.cost_usd.toFixed(4)}`;
  const tokens = `${usage.estimated ? "about " : ""}${formatCountWithNoun(usage.total_tokens, "token")}`;
  return `${tokens} (${parts}) in ${formatCountWithNoun(usage.requests, "request")}${cost}`;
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
  return `${handle} ${state}${kind ? ` (${kind})` : ""}${error ? `: ${error}` : "."}`;
}

function nextSteps({ state, handle, repo, base, branch, checks, warnings }: Result): OptionalLine[] {
  if (state === "running") return ["\nNext:", labelledLine("wait", `agentbox dispatch wait ${handle}`)];
  const explain = state === "failed" && labelledLine("explain", `agentbox explain ${handle}`);
  if (!branch) return explain ? ["\nNext:", explain] : [];
  const folder = shellQuote(repo);
  const hasTests = warnings.some(({ code }) => code === "unverified");
  return [
    "\nNext:",
    explain,
    labelledLine("review", `git -C ${folder} diff ${shortCommitId(base)} ${branch}`),
    !checks &&
      labelledLine("test", `agentbox check ${branch} --repo ${folder}${hasTests ? "" : " --command 'YOUR TESTS'"}`),
    labelledLine("merge", `git -C ${folder} merge --no-ff ${branch}`),
    labelledLine("clean up", `agentbox cleanup ${branch} --repo ${folder}`),
  ];
}

function checksText({ command, passed, base_passed }: NonNullable<Result["checks"]>): string {
  const before = base_passed === undefined ? "" : ` (the base ${base_passed ? "passes" : "fails"} them)`;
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

export function renderTaskResult(result: Result): string {
  const { changes, untrusted, num_turns: turns } = result;
  return joinLines([
    escapeNewlines(headline(result)),
    labelledLine("label", result.label),
    labelledLine(
      "branch",
      result.branch && `${result.branch}${result.commit ? ` at ${shortCommitId(result.commit)}` : ""}`,
    ),
    labelledLine(
      "changes",
      changes && `${formatCountWithNoun(changes.files, "file")}, +${changes.insertions} -${changes.deletions}`,
    ),
    labelledLine("checks", result.checks && checksText(result.checks)),
    ...(result.review_flags ?? []).map(({ message }) => labelledLine("review", message)),
    ...roundRows(result),
    labelledLine(
      "agent",
      `${result.agent} on ${result.model}${turns === undefined ? "" : `, ${formatCountWithNoun(turns, "turn")}`}`,
    ),
    labelledLine("usage", formatTokenUsage(result.usage)),
    labelledLine("time", timingsText(result.timings)),
    labelledLine("workspace", result.workspace),
    ...renderWarnings(result.warnings),
    quoteUntrusted("Details", untrusted?.error_detail),
    quoteUntrusted("The checks' output", untrusted?.check_output),
    quoteUntrusted(
      "Flagged",
      untrusted?.flagged?.map(({ path, flag }) => escapeNewlines(`${path}: ${flag}`)).join("\n"),
    ),
    quoteUntrusted("The agent's report", untrusted?.report),
    quoteUntrusted("Changed files", untrusted?.diff_stat),
    quoteUntrusted(
      "Left out",
      untrusted?.left_out?.map(({ path, reason }) => escapeNewlines(`${path}: ${reason}`)).join("\n"),
    ),
    untrusted?.truncated && "\nSome of the agent's report or diff was too long to include.",
    ...nextSteps(result),
  ]);
}

export function renderCheckResult(check: CheckResult): string {
  const code = check.exit_code === undefined ? "" : ` with exit code ${check.exit_code}`;
  const verdict = check.passed ? "passed" : check.timed_out ? "timed out" : `failed${code}`;
  const output = quoteUntrusted(
    check.untrusted.truncated ? "The end of the output" : "Output",
    check.untrusted.output_tail,
  );
  return joinLines([
    output && `${output.slice(1)}\n`,
    `Checks ${verdict} on ${shortCommitId(check.commit)} in ${formatSeconds(check.duration_seconds)}.`,
    labelledLine("command", check.command),
    check.kind !== "checks_failed" && labelledLine("error", check.error),
    ...renderWarnings(check.warnings),
  ]);
}

export function renderCleanupResult({ branch, branch_deleted, commit, scratch_removed }: CleanupResult): string {
  const ref = branch_deleted
    ? `Deleted ${branch}${commit ? ` (was ${shortCommitId(commit)})` : ""}`
    : `There is no branch ${branch}`;
  return `${ref}${scratch_removed ? "; its scratch files are removed" : ""}.`;
}

function gpusText({ gpus, gpu_count }: Pick<ModelStatus, "gpus" | "gpu_count">): string {
  if (gpus) return gpus.join(",") || "none";
  return gpu_count ? `any ${gpu_count}` : "";
}

export function renderModelStatus(status: ModelStatus): string {
  const place = status.state === "ready" && status.gpus?.length ? ` on GPU ${gpusText(status)}` : "";
  return joinLines([
    status.error ?? `${status.model} is ${status.state}${place}.`,
    quoteUntrusted("The end of its log", status.untrusted?.error_detail),
  ]);
}

export function renderModelProbe(probe: ModelProbe): string {
  const { context_window: window, window_source: source } = probe;
  return joinLines([
    probe.error ?? `${probe.model} ${probe.calls_tools ? "can" : "did not"} call a tool.`,
    labelledLine("finding", probe.finding),
    !probe.error &&
      labelledLine("window", window ? `${formatCount(window)} tokens, according to the ${source}` : "unknown"),
    quoteUntrusted("Details", probe.untrusted?.error_detail),
  ]);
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
    formatCount(model.token_budget),
    model.price ? `$${model.price.input}/$${model.price.output}` : "",
    model.description?.trim() ?? "",
  ]);
  return renderTable([
    [
      "MODEL",
      "BACKEND",
      "STATE",
      ...(hasLocal ? ["GPUS"] : []),
      "SLOTS",
      "QUEUE",
      "TOKEN BUDGET",
      "PRICE IN/OUT",
      "DESCRIPTION",
    ],
    ...rows,
  ]);
}

export function renderTaskList({ delegations, truncated }: DelegationList): string {
  if (delegations.length === 0) return "There are no such tasks.";
  const hasUsers = delegations.some(({ user }) => user !== undefined);
  const rows = delegations.map((task) => [
    task.handle,
    ...(hasUsers ? [task.user ?? ""] : []),
    task.state === "running" ? task.phase : (task.kind ?? task.state),
    `${task.agent}/${task.model}`,
    task.started_at.replace(/\.\d+/, ""),
    task.repo,
    task.label ?? "",
  ]);
  const header = ["HANDLE", ...(hasUsers ? ["USER"] : []), "STATE", "AGENT/MODEL", "STARTED", "REPOSITORY", "LABEL"];
  return joinLines([
    renderTable([header, ...rows]),
    truncated && "There are older tasks; use --limit, --state or --repo.",
  ]);
}
