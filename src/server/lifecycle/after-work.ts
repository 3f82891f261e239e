import { findBuiltInAgent } from "../../agents/index.js";
import type { SandboxEnd } from "../../contract/internal/launcher-api.js";
import { writeFileDurably } from "../../util/files.js";
import { KIB } from "../../util/units.js";
import { modifiedAt, readSlice } from "../results/file-slices.js";
import type { AgentJob, Run } from "../store/records.js";
import { conversationRef, type Drive, enterPhase, failureOf, persist } from "./drive.js";
import { judgeCheck, judgeRun } from "./judge.js";
import { catchUp, resumeStream } from "./output-tail.js";
import { salvage } from "./room.js";
import { judgeAnswer } from "./structured.js";

const MAX_DETAIL_BYTES = 2 * KIB;
/** How much of the end of stderr an agent's own error report is looked for in. */
const MAX_REPORT_BYTES = 32 * KIB;

/** Reads the rest of the agent's output, closes its socket and decides how it went. */
async function judgeAgentRun(drive: Drive, run: Run, job: AgentJob, end: SandboxEnd): Promise<Partial<Run>> {
  const { layout, shutdown } = drive;
  const ref = { invocation: drive.id, run: run.id };
  const meter = await persist(drive, shutdown, () => drive.gateway("close_run", ref, shutdown));
  const stream = resumeStream(drive, run.id, job);
  await catchUp(stream, layout.runFile(run.id, "stdout"));
  stream.end();

  const { breach } = stream.state;
  const agent = findBuiltInAgent(job.agent);
  const stderr = (tail: number): string => readSlice(layout.runFile(run.id, "stderr"), { tail }).text;
  const reading = agent && (agent.readStderr?.(stream.state.reading, stderr(MAX_REPORT_BYTES)) ?? stream.state.reading);
  const sessionChanged = run.session.resume && (reading?.sessionId ?? run.session.id) !== run.session.id;
  if (reading?.answer !== undefined) writeFileDurably(layout.runFile(run.id, "answer"), reading.answer);
  const stop = run.stop ?? (breach ? { kind: "stream_limit" as const, message: breach } : undefined);
  const finding = judgeRun({ job, end, stop, problem: meter.problem, reading, sessionChanged });
  return {
    failure: finding && { kind: finding.kind, message: finding.message },
    // A dead backend's log is bounded already, and its end matters most.
    detail:
      run.stop?.detail ??
      (finding && (finding.detail?.slice(0, MAX_DETAIL_BYTES) || stderr(MAX_DETAIL_BYTES) || undefined)),
    answerFile: reading ? "answer" : "stdout",
    reportedSession: sessionChanged ? undefined : reading?.sessionId,
    turns: agent?.lacksTurnLimit ? meter.usage.requests : reading?.turns,
    // A power cut can take the journal's last lines, which the store may already have had.
    usage: meter.usage.total_tokens < run.usage.total_tokens ? run.usage : meter.usage,
    lastRequestAt: meter.last_request_at,
    lastOutputAt: stream.position > 0 ? modifiedAt(layout.runFile(run.id, "stdout")) : undefined,
    ...(!finding && job.schema && (await judgeAnswer(drive, run.id, job.schema, reading))),
  };
}

async function settle(drive: Drive, run: Run): Promise<Run> {
  const { job, end = { ended: "killed", out_of_memory: false } } = run;
  await persist(drive, drive.shutdown, () => drive.launcher("remove_sandbox", { run: run.id }, drive.shutdown));
  const outcome =
    job.type === "agent" ? await judgeAgentRun(drive, run, job, end) : { failure: judgeCheck(job, end, run.stop) };
  return drive.store.transaction(() => {
    drive.store.tails.delete(run.id);
    return drive.store.runs.update(run.id, { ...outcome, judged: true, token: undefined });
  });
}

function commitMessage(drive: Drive, { cause }: Run, job: AgentJob): string {
  const { subject } = drive.store.invocations.get(drive.id);
  return `${cause ? "Rework: " : ""}${subject}\n\nAgent: ${job.agent}\nModel: ${job.model}\nInvocation: ${drive.id}\n`;
}

/** The `collect` phase: the container is confirmed gone, the run is judged, and its files become a commit. */
export async function collect(drive: Drive, stored: Run): Promise<Run> {
  const run = stored.judged ? stored : await settle(drive, stored);
  if (run.job.type === "check") return enterPhase(drive, run, "done");
  const { base, strategy } = drive.store.invocations.get(drive.id);
  const request = {
    ...conversationRef(drive),
    run: run.id,
    parent: run.parent,
    since: base,
    protect: strategy?.protect,
    message: commitMessage(drive, run, run.job),
    date: Math.floor((run.enteredAt.collect ?? 0) / 1000),
  };
  const outcome = await salvage(drive, () => drive.launcher("collect", request, drive.shutdown)).then(
    (collected) => ({ collected }),
    (error) => ({ failure: failureOf(drive, error, "repository") }),
  );
  return enterPhase(drive, run, "done", outcome);
}
