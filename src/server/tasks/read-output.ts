import { devNull } from "node:os";
import { findEventReader } from "../../agents/index.js";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import type { OutputRequest } from "../../contract/public/requests.js";
import { type OutputPage, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { messageOf } from "../../util/errors.js";
import { jsonLength } from "../../util/json.js";
import type { Caller } from "../access/caller.js";
import { loadTaskRuns, type TaskRuns } from "../results/task-runs.js";
import type { ResultSources } from "../results/task-summary.js";
import { readTextSlice, type TextSlice } from "../run-files/read-slice.js";
import { lastCollectedRun } from "../store/attempts.js";
import { findRequestedInvocation, unknownRunError } from "./find-invocation.js";

/** Reserved for a page's other fields. */
const FRAME_CHARS = 500;

/** The path of an artifact, which may not exist yet. */
function artifactPath(
  layout: DataDirLayout,
  { attempts, attempt, mainRun }: TaskRuns,
  { artifact, run_id }: OutputRequest,
): string {
  const named = attempts.flat().find(({ run }) => run.id === run_id);
  if (run_id !== undefined && !named) throw unknownRunError();
  const run = named?.run ?? mainRun;
  switch (artifact) {
    case "check_output": {
      const check = named ? named.check : attempt.findLast((round) => round.check)?.check;
      return check ? layout.runFile(check.id, "stdout") : devNull;
    }
    case "diff":
      return layout.runFile((named?.run ?? lastCollectedRun(attempt)).id, "diff");
    case "final_answer":
      return layout.runFile(run.id, findEventReader(run.job.agent) ? "answer" : "stdout");
    default:
      return layout.runFile(run.id, artifact === "events" ? "stdout" : artifact);
  }
}

/** One page of what a run wrote, in any state. What does not exist yet is empty. */
export function readTaskOutput(sources: ResultSources, caller: Caller, request: OutputRequest): OutputPage {
  const { artifact, offset, tail = false } = request;
  if (tail !== false && offset !== undefined)
    throw new AgentboxError("invalid_request", "Give offset or tail, not both.");
  const invocation = findRequestedInvocation(sources.store, caller, request);
  const { output_page, result_chars } = sources.config.limits;
  const path = artifactPath(sources.layout, loadTaskRuns(sources.store, invocation), request);
  const growing = invocation.state === "running";

  const read = (maxBytes: number): TextSlice => {
    const slice = readTextSlice(path, tail === false ? { offset: offset ?? 0, maxBytes } : { tail: maxBytes }, growing);
    // Control characters take six times their size in JSON.
    return jsonLength(slice.text) <= result_chars - FRAME_CHARS ? slice : read(maxBytes >> 1);
  };
  try {
    const { text, start, end, size } = read(typeof tail === "number" ? Math.min(tail, output_page) : output_page);
    return {
      handle: invocation.handle,
      invocation_id: invocation.id,
      state: invocation.state,
      artifact,
      notice: UNTRUSTED_NOTICE,
      content: text,
      truncated: tail === false ? end < size : start > 0,
      offset: start,
      next_offset: end,
    };
  } catch (cause) {
    throw new AgentboxError("invalid_state", `Cannot read ${path} (${messageOf(cause)}); check data_dir.`, { cause });
  }
}
