import { MAX_PATCH_BYTES } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import type { PatchPage, PatchRequest } from "../../contract/public/explain-api.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { readRange } from "../../util/read-range.js";
import type { Caller } from "../access/caller.js";
import { loadTaskRuns } from "../results/task-runs.js";
import type { ResultSources } from "../results/task-summary.js";

import { lastCollectedRun, runHeadCommit } from "../store/attempts.js";
import { findRequestedInvocation, unknownRunError } from "./find-invocation.js";

/** A page of a run's patch from the invocation's base. It is bytes, since a source file need not be UTF-8. */
export function readTaskPatch(sources: ResultSources, caller: Caller, request: PatchRequest): PatchPage {
  const invocation = findRequestedInvocation(sources.store, caller, request, { orCheck: true });
  if (invocation.job.type === "check") throw new AgentboxError("invalid_request", "A check has no patch; name a task.");
  const { attempts, attempt } = loadTaskRuns(sources.store, invocation);
  const { run_id = lastCollectedRun(attempt).id, offset = 0 } = request;
  const run = attempts.flat().find((round) => round.run.id === run_id)?.run;
  if (!run) throw unknownRunError();

  const read = (file: "diff" | "binary-diff"): ReturnType<typeof readRange> =>
    readRange(sources.layout.runFile(run.id, file), { offset, maxBytes: sources.config.limits.output_page });
  const binary = read("binary-diff");
  const { data, from: start, size } = binary.size > 0 ? binary : read("diff");
  if (run.collected?.changes.files && size === 0) {
    throw new AgentboxError("wrong_state", "This task's patch is no longer kept; use git diff on its branch.");
  }
  // Until the run is collected, the file may be half written.
  const page = run.collected
    ? { size, next_offset: start + data.length, commit: runHeadCommit(run) }
    : { size: 0, next_offset: 0 };
  return {
    handle: invocation.handle,
    invocation_id: invocation.id,
    state: invocation.state,
    base: invocation.base,
    run_id,
    complete: size < MAX_PATCH_BYTES,
    ...page,
    untrusted: { notice: UNTRUSTED_NOTICE, base64: run.collected ? data.toString("base64") : "" },
  };
}
