import { readFileSync } from "node:fs";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import { KIB } from "../../../util/units.js";
import { readTextSlice } from "../../run-files/read-slice.js";
import type { AttemptStrategy, Run } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { describeFailedCheck } from "./describe-failed-check.js";

/** Small enough for a local model's window. Test runners put their summary last. */
const FEEDBACK_BYTES = 8 * KIB;

export function wrapInCodeFence(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, ticks) => Math.max(most, ticks.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text.replaceAll("\0", "").trimEnd()}\n${fence}`;
}

/** The tests that need attention, by name where the runner gave names. */
function describeTests({ tests, comparison }: Run, allowsBaseFailures: boolean): string[] {
  if (!tests) return [];
  const { counts, names } = tests;
  const list = (title: string, count = 0, listed: string[] = []): string[] => {
    if (count === 0) return [];
    return listed.length > 0
      ? [
          `${title} (${count}${listed.length < count ? `, of which these are some` : ""}):`,
          wrapInCodeFence(listed.join("\n")),
        ]
      : [`${title}: ${count}.`];
  };
  const leave = allowsBaseFailures ? ", and need fixing only if the task asks for it" : "";
  const others =
    counts.newly_failing === undefined
      ? "Tests that fail"
      : `Tests that fail and also failed before the changes${leave}`;
  return [
    ...list("Tests that fail and did not before the changes", counts.newly_failing, names.newly_failing),
    ...list(others, counts.failed - (counts.newly_failing ?? 0), names.failed),
    ...list("Tests that ran before the changes, and were skipped or did not run", counts.missing, names.missing),
    ...list("Tests that have both failed and passed on these files", counts.flaky, names.flaky),
    ...(comparison?.refusal
      ? [`Tests that failed before are not excused this time, because ${comparison.refusal}.`]
      : []),
  ];
}

function instruction({ failure, end, reportProblem, job }: Run): string {
  if (failure?.kind === "timeout")
    return "It was stopped, so the output ends where it had got to and may show no failure. Find what never ends or is too slow, such as an endless loop, a wait or a server that is left running, and fix it.";
  if (failure?.kind === "out_of_memory")
    return "It was killed, so the output may show no failure. Find what uses so much memory, such as endless recursion or growth, and fix it.";
  const report = job.type === "check" && end?.exit_code === 0 && reportProblem && job.testReport;
  return report ? `The tests must run and write JUnit XML to ${report}. Fix what prevents that.` : "Fix the cause.";
}

/** Tells an agent why a run failed, and what to do about it. */
export function buildFailureFeedback(layout: DataDirLayout, cause: Run, strategy: AttemptStrategy | undefined): string {
  const marked = cause.collected?.markers_left ?? [];
  if (cause.failure?.kind === "merge_failed" && marked.length > 0) {
    return `These files still have conflict markers. Resolve each conflict, and remove its <<<<<<<, ======= and >>>>>>> lines.\n\n${wrapInCodeFence(marked.join("\n"))}`;
  }
  if (cause.job.type === "agent") {
    return `An earlier try at this task ended unfinished (${cause.failure?.kind}). Any changes that it made are in the workspace; review them and finish the task.`;
  }
  const { protect = [], allowBaseFailures = false } = strategy ?? {};
  const { how } = describeFailedCheck(cause, "its output");
  const output = readTextSlice(layout.runFile(cause.id, "stdout"), { tail: FEEDBACK_BYTES }).text;
  return [
    `The changes made so far are in the workspace, and the checks fail on them. This command ${how}:`,
    wrapInCodeFence(cause.job.command),
    ...describeTests(cause, allowBaseFailures),
    "The end of its output:",
    wrapInCodeFence(output),
    `${instruction(cause)} Do not weaken, skip or delete a test.`,
    ...(protect.length > 0
      ? [
          `Changes to these paths are undone before each check: ${protect.join(", ")}`,
          "So are changes to the scripts and settings that run the tests.",
        ]
      : []),
  ].join("\n\n");
}

/** An invocation's own prompt, followed by the reports of the tasks that it needs. */
function readPrompt(store: Store, layout: DataDirLayout, invocation: string): string {
  const { needs, awaitsNeeds } = store.invocations.get(invocation);
  const files = needs && !awaitsNeeds ? (["prompt", "needs"] as const) : (["prompt"] as const);
  return files.map((file) => readFileSync(layout.invocationFile(invocation, file), "utf8")).join("\n\n");
}

/** The prompt for a new session. A follow-up that relied on a resumed session gets the earlier prompts before it. */
export function readFullPrompt(store: Store, layout: DataDirLayout, invocation: string): string {
  const prompt = readPrompt(store, layout, invocation);
  const { previousId } = store.invocations.get(invocation);
  const resumed = previousId !== undefined && store.runsOf(invocation)[0]?.session.resume;
  return resumed ? `${readFullPrompt(store, layout, previousId)}\n\nFollow-up:\n\n${prompt}` : prompt;
}

/** The task for a first round, the last failure for a resumed session, and both for a new session in a later round. */
export function buildRunPrompt(store: Store, layout: DataDirLayout, run: Run): string {
  if (!run.cause) return readPrompt(store, layout, run.invocation);
  const news = buildFailureFeedback(layout, store.runs.get(run.cause), store.invocations.get(run.invocation).strategy);
  return run.session.resume ? news : `${readFullPrompt(store, layout, run.invocation)}\n\n${news}\n`;
}
