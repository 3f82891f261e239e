import { findBuiltInAgent } from "../../agents/find-agent.js";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import type { Explanation } from "../../contract/public/explain-api.js";
import { modelRequestLineSchema } from "../../contract/public/model-request-log-line.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { diskSpace } from "../../util/disk-space.js";
import { parseJson } from "../../util/json.js";
import { readFileRange } from "../../util/read-file-range.js";
import { KIB } from "../../util/units.js";
import { truncateCommand } from "../projects/project-warnings.js";
import { readTextSlice } from "../run-files/read-slice.js";
import { readLastSteps, replaceLoneSurrogates, type TranscriptSource } from "../run-files/read-transcript-steps.js";
import { findFinalCheck } from "../store/attempt-rounds.js";
import type { Invocation, Run } from "../store/records.js";
import { explainOutcome } from "./cause-and-advice.js";
import { checkAsTaskResult } from "./check-as-task-result.js";
import { describeProgress } from "./progress.js";
import { type ResultDeps, resultWithoutUntrusted } from "./result-without-untrusted.js";
import { loadTaskRuns } from "./task-runs.js";
import { buildTimeline } from "./timeline.js";

const LAST_STEPS = 12;
const LAST_REQUESTS = 50;
const REQUEST_TAIL_BYTES = 64 * KIB;
const MAX_QUOTE_BYTES = 2 * KIB;

export function transcriptSourceForRun(layout: DataDirLayout, { id, job, phase }: Run): TranscriptSource {
  return {
    run: id,
    path: layout.runFile(id, "stdout"),
    readSteps: job.type === "agent" ? findBuiltInAgent(job)?.readSteps : undefined,
    growing: phase !== "collect" && phase !== "done",
  };
}

function lastRequests(path: string): Pick<Explanation, "requests" | "requests_truncated"> {
  const { data, from: start } = readFileRange(path, { tail: REQUEST_TAIL_BYTES });
  const lines = data.toString().trimEnd().split("\n");
  return {
    // A cut or damaged line is skipped.
    requests: lines
      .slice(-LAST_REQUESTS)
      .flatMap((line) => modelRequestLineSchema.safeParse(parseJson(line)).data ?? []),
    requests_truncated: start > 0 || lines.length > LAST_REQUESTS,
  };
}

/** Explains a delegation or a check, in any state. */
export function explainTask(sources: ResultDeps, invocation: Invocation, callingUser: string): Explanation {
  const { store, layout } = sources;
  const { id, handle, state, failure, completedAt, causeRun } = invocation;
  const runs = store.runsOf(id);
  const taskRuns = invocation.job.type === "agent" ? loadTaskRuns(store, invocation) : undefined;
  const summary = taskRuns
    ? resultWithoutUntrusted(sources, invocation, taskRuns)
    : checkAsTaskResult(sources, invocation);
  const failedRun = taskRuns ? runs.find((run) => run.id === causeRun) : runs[0];
  const shownRun =
    (failedRun?.job.type === "agent" && failedRun.startedAt ? failedRun : taskRuns?.mainRun) ?? (runs[0] as Run);
  const failedCheck = taskRuns && summary.checks?.passed === false ? findFinalCheck(taskRuns.attempt) : undefined;
  const { phase, message: doing } = describeProgress(store, sources.events, invocation);
  const outcome = { handle, invocation_id: id, state, phase, kind: failure?.kind };
  const agentRan = runs.some(({ job, judged }) => job.type === "agent" && judged);
  const cleanedUp = store.conversations.find(handle)?.closedAt !== undefined;
  const facts = {
    error: failure?.message,
    reason: failure?.reason,
    isCheck: !taskRuns,
    doing,
    agentRan,
    cleanedUp,
    heldByOutage: runs.some((run) => run.phase === "queued" && run.heldAt !== undefined),
    awaitsDelivery: invocation.awaitsDelivery,
    awaitsNeeds: invocation.awaitsNeeds,
    noTests: invocation.job.type === "check" && invocation.job.noTests,
    unfinishedCheck:
      taskRuns && failedRun?.job.type === "check" && !summary.checks
        ? truncateCommand(failedRun.job.command)
        : undefined,
    diskIsLow:
      failure?.kind === "disk_full" && diskSpace(layout.dataDir).usableBytes < sources.config.limits.free_space,
  };
  const checkOutput = failedCheck && readTextSlice(layout.runFile(failedCheck.id, "stdout"), { tail: MAX_QUOTE_BYTES });
  return {
    type: taskRuns ? "delegation" : "check",
    ...outcome,
    label: invocation.label,
    user: invocation.user === callingUser ? undefined : invocation.user,
    repo: repositoryName(invocation.repository),
    branch: summary.branch,
    publish: summary.publish,
    pull_request: summary.pull_request,
    started_at: new Date(invocation.calledAt).toISOString(),
    completed_at: completedAt === undefined ? undefined : new Date(completedAt).toISOString(),
    ...explainOutcome({ ...summary, ...outcome, ...facts }),
    timeline: buildTimeline(invocation, runs, Date.now()),
    usage: runs.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
    mends: summary.mends,
    warnings: summary.warnings,
    ...lastRequests(layout.invocationFile(id, "requests.jsonl")),
    untrusted: {
      notice: UNTRUSTED_NOTICE,
      last_steps: readLastSteps(transcriptSourceForRun(layout, shownRun), LAST_STEPS),
      error_detail: replaceLoneSurrogates(failedRun?.detail?.slice(-MAX_QUOTE_BYTES) ?? "") || undefined,
      check_output: checkOutput?.text || undefined,
    },
  };
}
