import { AgentboxError } from "../../contract/errors.js";
import type { Step, StepPage, StepsRequest } from "../../contract/public/explain-api.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import type { Caller } from "../access/caller.js";
import { stepSourceForRun } from "../results/explanation.js";
import { describeProgress } from "../results/progress.js";
import type { ResultSources } from "../results/task-summary.js";
import { labelRun } from "../results/timeline.js";
import { readStepsFromOffset } from "../run-files/read-steps.js";
import { findRequestedInvocation, unknownRunError } from "./find-invocation.js";

/** A cursor is the invocation's id and a byte offset for each of its runs, so the server keeps no state for it. */
function parseCursor(cursor: string | undefined, invocation: string): number[] {
  if (cursor === undefined) return [];
  const [id, ...offsets] = cursor.split(".");
  if (id === invocation && offsets.every((offset) => /^\d{1,15}$/.test(offset))) return offsets.map(Number);
  const sentence = "The cursor is not from this prompt's steps; pass it with the invocation_id of its page.";
  throw new AgentboxError("invalid_request", sentence);
}

/** A page of the steps of a task's agent runs, or of a check. A page reads from one run only, which bounds its work. */
export function readTaskSteps(sources: ResultSources, caller: Caller, request: StepsRequest): StepPage {
  // The state is read before the files, so that a page which says "ended" is complete.
  const invocation = findRequestedInvocation(sources.store, caller, request, { orCheck: true });
  const {
    handle,
    invocation_id,
    phase,
    message: doing,
    untrusted_setup_output: setup_output,
  } = describeProgress(sources.store, sources.events, invocation);
  const runs = sources.store.runsOf(invocation.id);
  const { run_id } = request;
  const wanted = runs.filter(({ id, job }) =>
    run_id === undefined ? job.type === invocation.job.type : id === run_id,
  );
  if (wanted.length === 0) throw unknownRunError();
  const given = parseCursor(request.cursor, invocation.id);
  const offsets = runs.map((_, at) => given[at] ?? 0);

  let steps: Step[] = [];
  let more = false;
  for (const run of wanted) {
    const at = runs.indexOf(run);
    const from = offsets[at] ?? 0;
    const read = readStepsFromOffset(
      stepSourceForRun(sources.layout, run),
      from,
      sources.config.limits.result_chars / 2,
    );
    if (read.offset === from) continue;
    offsets[at] = read.offset;
    steps = read.steps;
    more = read.more || run !== wanted.at(-1);
    break;
  }
  return {
    handle,
    invocation_id,
    state: invocation.state,
    phase,
    doing,
    runs: wanted.map((run) => labelRun(run, runs)),
    cursor: [invocation.id, ...offsets].join("."),
    more,
    untrusted: { notice: UNTRUSTED_NOTICE, steps, setup_output },
  };
}
