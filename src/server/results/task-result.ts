import type { Result } from "../../contract/public/results.js";
import { jsonLength } from "../../util/json.js";
import { readTextSlice } from "../run-files/read-slice.js";
import { findFinalCheck, lastCollectedRun } from "../store/attempts.js";
import type { Invocation } from "../store/records.js";
import { loadTaskRuns } from "./task-runs.js";
import type { ResultSources } from "./task-summary.js";
import { summariseTask } from "./task-summary.js";
import { truncateUntrustedOutput } from "./truncate-untrusted.js";

/** A delegation's whole result, within `limits.result_chars` whatever the agent did. */
export function buildTaskResult(sources: ResultSources, invocation: Invocation, extra: Partial<Result> = {}): Result {
  const taskRuns = loadTaskRuns(sources.store, invocation);
  const summary = { ...summariseTask(sources, invocation, taskRuns), ...extra };
  if (invocation.state === "running") return summary;
  const { layout, config, store } = sources;
  const maxChars = config.limits.result_chars;
  const { mainRun: run, attempt } = taskRuns;
  const failedCheck = summary.checks?.passed === false ? findFinalCheck(attempt) : undefined;
  // An earlier round's files that were left out are missing from the later ones too.
  const leftOut = new Map(
    attempt.flatMap((round) => round.run.collected?.left_out ?? []).map((file) => [file.path, file]),
  );
  const report = readTextSlice(layout.runFile(run.id, run.answerFile ?? "answer"), { tail: maxChars });
  const { id: collectedRun, collected } = lastCollectedRun(attempt);
  const diff = readTextSlice(layout.runFile(collectedRun, "diff"), { offset: 0, maxBytes: maxChars });
  const parts = {
    report: report.text,
    structured: run.structured && report.start === 0 && report.text ? JSON.parse(report.text) : undefined,
    detail: (invocation.causeRun && store.runs.get(invocation.causeRun).detail) || "",
    checkOutput: failedCheck ? readTextSlice(layout.runFile(failedCheck.id, "stdout"), { tail: maxChars }).text : "",
    flagged: collected?.flags.flatMap(({ code, paths }) => paths.map((path) => ({ path, flag: code }))) ?? [],
    diffStat: collected?.diff_stat ?? "",
    diff: diff.text,
    leftOut: [...leftOut.values()],
    cut: report.start > 0 || diff.end < diff.size || (collected?.truncated ?? false),
  };
  return { ...summary, untrusted: truncateUntrustedOutput(parts, maxChars - jsonLength(summary)) };
}
