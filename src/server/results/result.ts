import type { Result } from "../../contract/results.js";
import type { ServerContext } from "../context.js";
import type { Invocation, Run } from "../store/records.js";
import { readSlice } from "./file-slices.js";
import { jsonLength } from "./fit.js";
import { summarise } from "./summary.js";
import { fitUntrusted } from "./untrusted.js";

/** A delegation's whole result, within `limits.result_chars` whatever the agent did. */
export function resultOf(context: ServerContext, invocation: Invocation, extra: Partial<Result> = {}): Result {
  const summary = { ...summarise(context, invocation), ...extra };
  if (invocation.state === "running") return summary;
  const { layout, config, store } = context;
  const maxChars = config.limits.result_chars;
  const run = store.runsOf(invocation.id).at(-1) as Run;
  const report = readSlice(layout.runFile(run.id, run.answerFile ?? "answer"), { tail: maxChars });
  const diff = readSlice(layout.runFile(run.id, "diff"), { offset: 0, maxBytes: maxChars });
  const parts = {
    report: report.text,
    structured: run.structured && report.start === 0 && report.text ? JSON.parse(report.text) : undefined,
    detail: (invocation.failure && run.detail) || "",
    diffStat: run.collected?.diff_stat ?? "",
    diff: diff.text,
    leftOut: run.collected?.left_out ?? [],
    cut: report.start > 0 || diff.end < diff.size || (run.collected?.truncated ?? false),
  };
  return { ...summary, untrusted: fitUntrusted(parts, maxChars - jsonLength(summary)) };
}
