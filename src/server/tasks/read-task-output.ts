import { devNull } from "node:os";
import { findAgentEventReader } from "../../agents/find-agent.js";
import { MAX_PATCH_BYTES, type RunFileName } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import type {
  AgentStep,
  AgentStepPage,
  AgentStepsRequest,
  PatchPage,
  PatchRequest,
} from "../../contract/public/explain-api.js";
import type { OutputRequest } from "../../contract/public/requests.js";
import { type OutputPage, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { errorMessage } from "../../util/errors.js";
import { jsonLength } from "../../util/json.js";
import { readFileRange } from "../../util/read-file-range.js";
import type { Caller } from "../access/caller.js";
import { transcriptSourceForRun } from "../results/explanation.js";
import { describeProgress } from "../results/progress.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { loadTaskRuns } from "../results/task-runs.js";
import { runRoleAndRound } from "../results/timeline.js";
import {
  findLatestPromptWithWork,
  hasWholeBranchChanges,
  listPromptsUpTo,
  type PromptAndRun,
} from "../results/whole-branch.js";
import { readTextSlice, type TextSlice } from "../run-files/read-slice.js";
import { readStepsFromOffset } from "../run-files/read-transcript-steps.js";
import { runHeadCommit } from "../store/attempt-rounds.js";
import type { Invocation, Run } from "../store/records.js";
import type { Store } from "../store/store.js";
import { findRequestedInvocation } from "./find-invocation.js";

/** Reserved for a page's other fields. */
const FRAME_CHARS = 500;
const UNKNOWN_RUN = "This task has no run with that run_id; see its runs.";

/** The run whose patch a request means, the commit that the patch starts from, and the files that hold it. */
interface PatchSource {
  run: Run;
  base: string;
  text: RunFileName;
  binary: RunFileName;
}

export function findPatch(store: Store, invocation: Invocation, { run_id, whole_branch }: PatchRequest): PatchSource {
  const all = listPromptsUpTo(store, invocation);
  const prompts = whole_branch ? all : all.slice(-1);
  const named = prompts
    .flatMap((prompt) => store.runsOf(prompt.invocation.id).map((run) => ({ ...prompt, run })))
    .find(({ run }) => run.id === run_id && run.job.type === "agent");
  if (run_id !== undefined && !named) throw new AgentboxError("not_found", UNKNOWN_RUN);
  const work = named ?? findLatestPromptWithWork(prompts);
  const { run } = work;
  const base = (whole_branch ? work.invocation.branchBase : undefined) ?? (prompts[0] as PromptAndRun).invocation.base;
  if (work.invocation.base === base) return { run, base, text: "diff", binary: "binary-diff" };
  if (run.collected && !hasWholeBranchChanges(work, base)) {
    const sentence = `No patch of this whole branch was kept; in the repository, run \`git diff ${base} ${runHeadCommit(run)}\`.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  return { run, base, text: "branch-diff", binary: "branch-binary-diff" };
}

/** A check's two streams are in one file, and it has no other artifact. */
function checkArtifactPath(
  { store, layout }: ResultDeps,
  { id }: Invocation,
  { artifact, run_id }: OutputRequest,
): string {
  const [run] = store.runsOf(id) as [Run];
  if (run_id !== undefined && run_id !== run.id) throw new AgentboxError("not_found", UNKNOWN_RUN);
  if (artifact === "check_output") return layout.runFile(run.id, "stdout");
  throw new AgentboxError("invalid_request", `A check has no ${artifact}; ask for the artifact check_output.`);
}

/** The path of a task's artifact, which may not exist yet. */
function taskArtifactPath({ store, layout }: ResultDeps, invocation: Invocation, request: OutputRequest): string {
  const { artifact, run_id } = request;
  if (artifact === "diff") {
    const { run, text } = findPatch(store, invocation, request);
    return layout.runFile(run.id, text);
  }
  const { attempts, attempt, mainRun } = loadTaskRuns(store, invocation);
  const named = attempts.flat().find(({ run }) => run.id === run_id);
  if (run_id !== undefined && !named) throw new AgentboxError("not_found", UNKNOWN_RUN);
  const run = named?.run ?? mainRun;
  switch (artifact) {
    case "check_output": {
      const check = named ? named.check : attempt.findLast((round) => round.check)?.check;
      return check ? layout.runFile(check.id, "stdout") : devNull;
    }
    case "final_answer":
      return layout.runFile(run.id, findAgentEventReader(run.job) ? "answer" : "stdout");
    default:
      return layout.runFile(run.id, artifact === "events" ? "stdout" : artifact);
  }
}

/** One page of what a run wrote, in any state. What does not exist yet is empty. */
export function readTaskOutput(sources: ResultDeps, caller: Caller, request: OutputRequest): OutputPage {
  const { artifact, offset, tail = false } = request;
  if (tail !== false && offset !== undefined)
    throw new AgentboxError("invalid_request", "Give offset or tail, not both.");
  if (request.whole_branch && artifact !== "diff")
    throw new AgentboxError("invalid_request", "whole_branch applies only to the artifact diff; leave it out.");
  const invocation = findRequestedInvocation(sources.store, caller, request, { orCheck: true });
  const { output_page, result_chars } = sources.config.limits;
  const path = (invocation.job.type === "check" ? checkArtifactPath : taskArtifactPath)(sources, invocation, request);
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
    throw new AgentboxError("invalid_state", `Cannot read ${path} (${errorMessage(cause)}); check data_dir.`, {
      cause,
    });
  }
}

/** A page of a run's patch from the invocation's base, or the task's first. It is bytes, since a source file need not be UTF-8. */
export function readTaskPatch(sources: ResultDeps, caller: Caller, request: PatchRequest): PatchPage {
  const invocation = findRequestedInvocation(sources.store, caller, request, { orCheck: true });
  if (invocation.job.type === "check") throw new AgentboxError("invalid_request", "A check has no patch; name a task.");
  const { run, base, ...files } = findPatch(sources.store, invocation, request);
  const { offset = 0 } = request;

  const read = (file: RunFileName): ReturnType<typeof readFileRange> =>
    readFileRange(sources.layout.runFile(run.id, file), { offset, maxBytes: sources.config.limits.output_page });
  const binary = read(files.binary);
  const { data, from: start, size } = binary.size > 0 ? binary : read(files.text);
  const changes = files.text === "diff" ? run.collected?.changes : run.collected?.branch_changes;
  if (changes?.files && size === 0) {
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
    base,
    branch_base: invocation.branchBase,
    run_id: run.id,
    complete: size < MAX_PATCH_BYTES,
    ...page,
    untrusted: { notice: UNTRUSTED_NOTICE, base64: run.collected ? data.toString("base64") : "" },
  };
}

/** A cursor is the invocation's id and a byte offset for each of its runs, so the server keeps no state for it. */
function parseCursor(cursor: string | undefined, invocation: string): number[] {
  if (cursor === undefined) return [];
  const [id, ...offsets] = cursor.split(".");
  if (id === invocation && offsets.every((offset) => /^\d{1,15}$/.test(offset))) return offsets.map(Number);
  const sentence = "The cursor is not from this prompt's steps; pass it with the invocation_id of its page.";
  throw new AgentboxError("invalid_request", sentence);
}

/** A page of the steps of a task's agent runs, or of a check. A page reads from one run only, which bounds its work. */
export function readTaskSteps(sources: ResultDeps, caller: Caller, request: AgentStepsRequest): AgentStepPage {
  // The state is read before the files, so that a page which says "ended" is complete.
  const invocation = findRequestedInvocation(sources.store, caller, request, { orCheck: true });
  const progress = describeProgress(sources.store, sources.events, invocation);
  const runs = sources.store.runsOf(invocation.id);
  const { run_id } = request;
  const wanted = runs.filter(({ id, job }) =>
    run_id === undefined ? job.type === invocation.job.type : id === run_id,
  );
  if (wanted.length === 0) throw new AgentboxError("not_found", UNKNOWN_RUN);
  const given = parseCursor(request.cursor, invocation.id);
  const offsets = runs.map((_, at) => given[at] ?? 0);

  const maxChars = sources.config.limits.result_chars / 2;
  let steps: AgentStep[] = [];
  let more = false;
  for (const run of wanted) {
    const at = runs.indexOf(run);
    const from = offsets[at] ?? 0;
    const read = readStepsFromOffset(transcriptSourceForRun(sources.layout, run), from, maxChars);
    if (read.offset === from) continue;
    offsets[at] = read.offset;
    steps = read.steps;
    more = read.more || run !== wanted.at(-1);
    break;
  }
  return {
    handle: invocation.handle,
    invocation_id: invocation.id,
    state: invocation.state,
    phase: progress.phase,
    doing: progress.message,
    runs: wanted.map((run) => runRoleAndRound(run, runs)),
    cursor: [invocation.id, ...offsets].join("."),
    more,
    untrusted: { notice: UNTRUSTED_NOTICE, steps, setup_output: progress.untrusted_setup_output },
  };
}
