import { readFileSync } from "node:fs";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import { KIB } from "../../../util/units.js";
import { readTextSlice } from "../../run-files/read-slice.js";
import type { Run } from "../../store/records.js";
import type { Store } from "../../store/store.js";

/** Small enough for a local model's window. Test runners put their summary last. */
const FEEDBACK_BYTES = 8 * KIB;

function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, ticks) => Math.max(most, ticks.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text.replaceAll("\0", "").trimEnd()}\n${fence}`;
}

function feedback(layout: DataDirLayout, cause: Run, protect: string[]): string {
  if (cause.job.type === "agent") {
    return `An earlier try at this task ended unfinished (${cause.failure?.kind}). Any changes that it made are in the workspace; review them and finish the task.`;
  }
  const how = cause.end?.ended === "deadline" ? "ran out of time" : `exited with code ${cause.end?.exit_code}`;
  const output = readTextSlice(layout.runFile(cause.id, "stdout"), { tail: FEEDBACK_BYTES }).text;
  return [
    `The changes made so far are in the workspace, and the checks fail on them. This command ${how}:`,
    fenced(cause.job.command),
    "The end of its output:",
    fenced(output),
    "Fix the cause. Do not weaken, skip or delete a test.",
    ...(protect.length > 0 ? [`Changes to these paths are undone before each check: ${protect.join(", ")}`] : []),
  ].join("\n\n");
}

/** The prompt for a new session. A follow-up that relied on a resumed session gets the earlier prompts before it. */
export function readFullPrompt(store: Store, layout: DataDirLayout, invocation: string): string {
  const prompt = readFileSync(layout.invocationFile(invocation, "prompt"), "utf8");
  const { previousId } = store.invocations.get(invocation);
  const resumed = previousId !== undefined && store.runsOf(invocation)[0]?.session.resume;
  return resumed ? `${readFullPrompt(store, layout, previousId)}\n\nFollow-up:\n\n${prompt}` : prompt;
}

/** The task for a first round, the last failure for a resumed session, and both for a new session in a later round. */
export function buildRunPrompt(store: Store, layout: DataDirLayout, run: Run): string {
  if (!run.cause) return readFileSync(layout.invocationFile(run.invocation, "prompt"), "utf8");
  const protect = store.invocations.get(run.invocation).strategy?.protect ?? [];
  const news = feedback(layout, store.runs.get(run.cause), protect);
  return run.session.resume ? news : `${readFullPrompt(store, layout, run.invocation)}\n\n${news}\n`;
}
