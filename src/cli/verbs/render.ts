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
import { shellQuote } from "../output.js";
import { counted, grouped, joined, type Line, oneLine, quoted, row, seconds, short, table } from "../text.js";

export const warningRows = (warnings: Warning[]): Line[] => warnings.map(({ message }) => row("warning", message));

export function usageText(usage: Usage): string {
  const fresh = usage.input_tokens + usage.cache_write_tokens;
  const parts = `${grouped(fresh)} in, ${grouped(usage.cache_read_tokens)} cached, ${grouped(usage.output_tokens)} out`;
  const cost = usage.cost_usd === undefined ? "" : `, $${usage.cost_usd.toFixed(4)}`;
  const tokens = `${usage.estimated ? "about " : ""}${counted(usage.total_tokens, "token")}`;
  return `${tokens} (${parts}) in ${counted(usage.requests, "request")}${cost}`;
}

function timingsText(timings: Timings): string {
  const steps = (["wait", "prepare", "run", "collect", "check"] as const).flatMap((step) => {
    const value = timings[`${step}_seconds`];
    return value === undefined ? [] : `${step} ${seconds(value)}`;
  });
  return `${seconds(timings.wall_seconds)} (${steps.join(", ")})`;
}

function headline({ handle, state, phase, kind, error, wait_reason }: Result): string {
  if (state === "running") return `${handle} is still running (${wait_reason ?? phase}).`;
  return `${handle} ${state}${kind ? ` (${kind})` : ""}${error ? `: ${error}` : "."}`;
}

function nextSteps({ state, handle, repo, base, branch, checks, warnings }: Result): Line[] {
  if (state === "running") return ["\nNext:", row("wait", `agentbox dispatch wait ${handle}`)];
  const explain = state === "failed" && row("explain", `agentbox explain ${handle}`);
  if (!branch) return explain ? ["\nNext:", explain] : [];
  const folder = shellQuote(repo);
  const hasTests = warnings.some(({ code }) => code === "unverified");
  return [
    "\nNext:",
    explain,
    row("review", `git -C ${folder} diff ${short(base)} ${branch}`),
    !checks && row("test", `agentbox check ${branch} --repo ${folder}${hasTests ? "" : " --command 'YOUR TESTS'"}`),
    row("merge", `git -C ${folder} merge --no-ff ${branch}`),
    row("clean up", `agentbox cleanup ${branch} --repo ${folder}`),
  ];
}

function checksText({ command, passed, base_passed }: NonNullable<Result["checks"]>): string {
  const before = base_passed === undefined ? "" : ` (the base ${base_passed ? "passes" : "fails"} them)`;
  return `${passed ? "passed" : "failed"}${before}${command ? `: ${command}` : ""}`;
}

function roundRows({ runs, state }: Result): Line[] {
  if (runs.length < 2 || state === "running") return [];
  return runs.map((run) => {
    const outcome = run.cancelled
      ? "cancelled"
      : (run.kind ?? (run.checks_passed ? "passed" : run.commit ? "done" : "no change"));
    const notes = [outcome, ...(run.review_flags ?? []), ...(run.chosen ? ["chosen"] : [])];
    return row(`round ${run.attempt}.${run.round}`, `${run.agent} on ${run.model}: ${notes.join(", ")}`);
  });
}

export function renderResult(result: Result): string {
  const { changes, untrusted, num_turns: turns } = result;
  return joined([
    oneLine(headline(result)),
    row("label", result.label),
    row("branch", result.branch && `${result.branch}${result.commit ? ` at ${short(result.commit)}` : ""}`),
    row("changes", changes && `${counted(changes.files, "file")}, +${changes.insertions} -${changes.deletions}`),
    row("checks", result.checks && checksText(result.checks)),
    ...(result.review_flags ?? []).map(({ message }) => row("review", message)),
    ...roundRows(result),
    row("agent", `${result.agent} on ${result.model}${turns === undefined ? "" : `, ${counted(turns, "turn")}`}`),
    row("usage", usageText(result.usage)),
    row("time", timingsText(result.timings)),
    row("workspace", result.workspace),
    ...warningRows(result.warnings),
    quoted("Details", untrusted?.error_detail),
    quoted("The checks' output", untrusted?.check_output),
    quoted("Flagged", untrusted?.flagged?.map(({ path, flag }) => oneLine(`${path}: ${flag}`)).join("\n")),
    quoted("The agent's report", untrusted?.report),
    quoted("Changed files", untrusted?.diff_stat),
    quoted("Left out", untrusted?.left_out?.map(({ path, reason }) => oneLine(`${path}: ${reason}`)).join("\n")),
    untrusted?.truncated && "\nSome of the agent's report or diff was too long to include.",
    ...nextSteps(result),
  ]);
}

export function renderCheck(check: CheckResult): string {
  const code = check.exit_code === undefined ? "" : ` with exit code ${check.exit_code}`;
  const verdict = check.passed ? "passed" : check.timed_out ? "timed out" : `failed${code}`;
  const output = quoted(check.untrusted.truncated ? "The end of the output" : "Output", check.untrusted.output_tail);
  return joined([
    output && `${output.slice(1)}\n`,
    `Checks ${verdict} on ${short(check.commit)} in ${seconds(check.duration_seconds)}.`,
    row("command", check.command),
    check.kind !== "checks_failed" && row("error", check.error),
    ...warningRows(check.warnings),
  ]);
}

export function renderCleanup({ branch, branch_deleted, commit, scratch_removed }: CleanupResult): string {
  const ref = branch_deleted
    ? `Deleted ${branch}${commit ? ` (was ${short(commit)})` : ""}`
    : `There is no branch ${branch}`;
  return `${ref}${scratch_removed ? "; its scratch files are removed" : ""}.`;
}

function gpusText({ gpus, gpu_count }: Pick<ModelStatus, "gpus" | "gpu_count">): string {
  if (gpus) return gpus.join(",") || "none";
  return gpu_count ? `any ${gpu_count}` : "";
}

export function renderModelStatus(status: ModelStatus): string {
  const place = status.state === "ready" && status.gpus?.length ? ` on GPU ${gpusText(status)}` : "";
  return joined([
    status.error ?? `${status.model} is ${status.state}${place}.`,
    quoted("The end of its log", status.untrusted?.error_detail),
  ]);
}

export function renderModelProbe(probe: ModelProbe): string {
  const { context_window: window, window_source: source } = probe;
  return joined([
    probe.error ?? `${probe.model} ${probe.calls_tools ? "can" : "did not"} call a tool.`,
    row("finding", probe.finding),
    !probe.error && row("window", window ? `${grouped(window)} tokens, by the ${source}` : "unknown"),
    quoted("Details", probe.untrusted?.error_detail),
  ]);
}

export function renderModels(list: ModelList): string {
  const hasLocal = Object.values(list.models).some(gpusText);
  const rows = Object.entries(list.models).map(([name, model]) => [
    name === list.default ? `${name} (default)` : name,
    model.backend,
    model.state,
    ...(hasLocal ? [gpusText(model)] : []),
    `${model.slots.used}/${model.slots.total}`,
    String(model.queue),
    grouped(model.token_budget),
    model.price ? `$${model.price.input}/$${model.price.output}` : "",
    oneLine(model.description?.trim() ?? ""),
  ]);
  return table([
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

export function renderList({ delegations, truncated }: DelegationList): string {
  if (delegations.length === 0) return "There are no such tasks.";
  const hasUsers = delegations.some(({ user }) => user !== undefined);
  const rows = delegations.map((task) => [
    task.handle,
    ...(hasUsers ? [task.user ?? ""] : []),
    task.state === "running" ? task.phase : (task.kind ?? task.state),
    `${task.agent}/${task.model}`,
    task.started_at.replace(/\.\d+/, ""),
    oneLine(task.repo),
    task.label ?? "",
  ]);
  const header = ["HANDLE", ...(hasUsers ? ["USER"] : []), "STATE", "AGENT/MODEL", "STARTED", "REPOSITORY", "LABEL"];
  return joined([table([header, ...rows]), truncated && "There are older ones; use --limit, --state or --repo."]);
}
