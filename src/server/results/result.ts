import type { Result } from "../../contract/public/results.js";
import type { ServerContext } from "../context.js";
import { checkOfWork, lastCollected } from "../rounds/attempts.js";
import type { Invocation } from "../store/records.js";
import { readSlice } from "./file-slices.js";
import { jsonLength } from "./fit.js";
import { summarise } from "./summary.js";
import { fitUntrusted } from "./untrusted.js";
import { viewOf } from "./view.js";

/** A delegation's whole result, within `limits.result_chars` whatever the agent did. */
export function resultOf(context: ServerContext, invocation: Invocation, extra: Partial<Result> = {}): Result {
  const view = viewOf(context.store, invocation);
  const summary = { ...summarise(context, invocation, view), ...extra };
  if (invocation.state === "running") return summary;
  const { layout, config, store } = context;
  const maxChars = config.limits.result_chars;
  const { lead: run, attempt } = view;
  const failedCheck = summary.checks?.passed === false ? checkOfWork(attempt) : undefined;
  // An earlier round's files that were left out are missing from the later ones too.
  const leftOut = new Map(
    attempt.flatMap((round) => round.run.collected?.left_out ?? []).map((file) => [file.path, file]),
  );
  const report = readSlice(layout.runFile(run.id, run.answerFile ?? "answer"), { tail: maxChars });
  const { id: collectedRun, collected } = lastCollected(attempt);
  const diff = readSlice(layout.runFile(collectedRun, "diff"), { offset: 0, maxBytes: maxChars });
  const parts = {
    report: report.text,
    structured: run.structured && report.start === 0 && report.text ? JSON.parse(report.text) : undefined,
    detail: (invocation.causeRun && store.runs.get(invocation.causeRun).detail) || "",
    checkOutput: failedCheck ? readSlice(layout.runFile(failedCheck.id, "stdout"), { tail: maxChars }).text : "",
    flagged: collected?.flags.flatMap(({ code, paths }) => paths.map((path) => ({ path, flag: code }))) ?? [],
    diffStat: collected?.diff_stat ?? "",
    diff: diff.text,
    leftOut: [...leftOut.values()],
    cut: report.start > 0 || diff.end < diff.size || (collected?.truncated ?? false),
  };
  return { ...summary, untrusted: fitUntrusted(parts, maxChars - jsonLength(summary)) };
}
