import { findBuiltInAgent } from "../../agents/index.js";
import type { Explanation } from "../../contract/public/explain-api.js";
import { type ModelRequestLine, modelRequestLineSchema } from "../../contract/public/model-request-line.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { addUsage, NO_USAGE } from "../../contract/public/token-usage.js";
import { KIB } from "../../util/units.js";
import type { ServerContext } from "../context.js";
import { checkOfWork } from "../rounds/attempts.js";
import type { Invocation, Run } from "../store/records.js";
import { diagnose } from "./diagnosis.js";
import { readSlice } from "./file-slices.js";
import { progressOf } from "./progress.js";
import { lastSteps, readBytes, type StepSource } from "./step-file.js";
import { wellFormed } from "./step-lines.js";
import { summarise } from "./summary.js";
import { timelineOf } from "./timeline.js";
import { viewOf } from "./view.js";

const LAST_STEPS = 12;
const LAST_REQUESTS = 50;
const REQUEST_TAIL_BYTES = 64 * KIB;
const MAX_QUOTE_BYTES = 2 * KIB;

export function stepSourceOf({ layout }: ServerContext, { id, job, phase }: Run): StepSource {
  return {
    run: id,
    path: layout.runFile(id, "stdout"),
    readSteps: job.type === "agent" ? findBuiltInAgent(job.agent)?.readSteps : undefined,
    growing: phase !== "collect" && phase !== "done",
  };
}

/** A line that is cut or damaged gives none. */
function parseRequest(line: string): ModelRequestLine[] {
  try {
    return [modelRequestLineSchema.parse(JSON.parse(line))];
  } catch {
    return [];
  }
}

async function lastRequests(path: string): Promise<Pick<Explanation, "requests" | "requests_truncated">> {
  const { data, start } = await readBytes(path, "end", REQUEST_TAIL_BYTES);
  const lines = data.toString().trimEnd().split("\n");
  return {
    requests: lines.slice(-LAST_REQUESTS).flatMap(parseRequest),
    requests_truncated: start > 0 || lines.length > LAST_REQUESTS,
  };
}

/** Explains a delegation or a check, in any state. */
export async function explain(context: ServerContext & { user: string }, invocation: Invocation): Promise<Explanation> {
  const { store, layout } = context;
  const { id, handle, state, failure, completedAt, causeRun } = invocation;
  const runs = store.runsOf(id);
  const view = invocation.job.type === "agent" ? viewOf(store, invocation) : undefined;
  const summary = view && summarise(context, invocation, view);
  const blamed = view ? runs.find((run) => run.id === causeRun) : runs[0];
  const actor = (blamed?.job.type === "agent" && blamed.startedAt ? blamed : view?.lead) ?? (runs[0] as Run);
  const failedCheck = view && summary?.checks?.passed === false ? checkOfWork(view.attempt) : undefined;
  const { phase, message: doing } = progressOf(context, invocation);
  const outcome = { handle, invocation_id: id, state, phase, kind: failure?.kind };
  const agentRan = runs.some(({ job, judged }) => job.type === "agent" && judged);
  const cleanedUp = store.conversations.find(handle)?.closedAt !== undefined;
  const checkOutput = failedCheck && readSlice(layout.runFile(failedCheck.id, "stdout"), { tail: MAX_QUOTE_BYTES });
  return {
    type: view ? "delegation" : "check",
    ...outcome,
    label: invocation.label,
    user: invocation.user === context.user ? undefined : invocation.user,
    repo: invocation.repository.work_tree,
    branch: summary?.branch,
    started_at: new Date(invocation.calledAt).toISOString(),
    completed_at: completedAt === undefined ? undefined : new Date(completedAt).toISOString(),
    ...diagnose({ ...summary, ...outcome, error: failure?.message, isCheck: !view, doing, agentRan, cleanedUp }),
    timeline: timelineOf(invocation, runs, Date.now()),
    usage: runs.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
    warnings: invocation.warnings,
    ...(await lastRequests(layout.invocationFile(id, "requests.jsonl"))),
    untrusted: {
      notice: UNTRUSTED_NOTICE,
      last_steps: await lastSteps(stepSourceOf(context, actor), LAST_STEPS),
      error_detail: wellFormed(blamed?.detail?.slice(-MAX_QUOTE_BYTES) ?? "") || undefined,
      check_output: checkOutput?.text || undefined,
    },
  };
}
