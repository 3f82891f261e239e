import type { Outage, RunUsageAndStatus } from "../../../contract/internal/gateway-api.js";
import { formatDuration } from "../../../util/units.js";
import { type AgentOutputParser, parseNewOutput, resumeOutputParser } from "../../run-files/agent-output-parser.js";
import type { AgentJob, Run } from "../../store/records.js";
import { isFinalGatewayRefusal } from "../classify-failure.js";
import { canEscalate, outageEscalationTime, outageFailure, outageWaitReason } from "../outage-rules.js";
import type { TaskContext } from "../task-context-helpers.js";

const METER_TIMEOUT_MS = 5000;

type AgentMonitorContext = Pick<
  TaskContext,
  "id" | "store" | "config" | "layout" | "log" | "gateway" | "events" | "outages" | "paces"
>;

function saveProgress(task: AgentMonitorContext, run: Run, parser: AgentOutputParser, change: Partial<Run>): void {
  try {
    task.store.unsyncedTransaction(() => {
      task.store.parserStates.put(run.id, parser.state);
      task.store.runs.update(run.id, change);
    });
    task.events.changed(task.id);
  } catch (error) {
    // Progress can be read again from the file and the gateway, and the limits must still be enforced.
    task.log.debug({ err: error }, "progress was not stored");
  }
}

/** Not with `AbortSignal.any`, which in Node 20 leaves a little of each call behind in the server's shutdown signal. */
async function readMeter(
  task: AgentMonitorContext,
  run: Run,
  stopped: AbortSignal,
): Promise<RunUsageAndStatus | undefined> {
  if (stopped.aborted) return undefined;
  const call = new AbortController();
  const abort = (): void => call.abort();
  const timer = setTimeout(abort, METER_TIMEOUT_MS);
  stopped.addEventListener("abort", abort);
  const meter = await task
    .gateway("read_meter", { invocation: task.id, run: run.id }, call.signal)
    .catch(() => undefined);
  clearTimeout(timer);
  stopped.removeEventListener("abort", abort);
  return meter;
}

/** Follows a working agent's output and usage until `stopped` fires, or until it exceeds a limit, which is returned. */
export function monitorAgent(
  task: AgentMonitorContext,
  run: Run,
  job: AgentJob,
  stopped: AbortSignal,
): Promise<Run["stop"]> {
  let shown: string | undefined;
  const showWait = (outage?: Outage): void => {
    task.outages.report(job.model, run.id, outage);
    const reason = outage && outageWaitReason(job.model, outage);
    // The wait for the launcher is shown in the same place, and must not be cleared from here.
    if (reason ?? task.events.waitReason(task.id) === shown) task.events.setWaitReason(task.id, reason);
    shown = reason;
  };
  return followAgent(task, run, job, stopped, showWait).finally(showWait);
}

async function followAgent(
  task: AgentMonitorContext,
  run: Run,
  job: AgentJob,
  stopped: AbortSignal,
  showWait: (outage: Outage | undefined) => void,
): Promise<Run["stop"]> {
  const { limits } = task.config;
  const parser = resumeOutputParser(task.store, task.config.limits, run.id, job);
  let { lastOutputAt, lastRequestAt } = run;
  let lastProgressAt = Date.now();
  let exhaustedAt: number | undefined;
  const escalates = canEscalate(run, task.store.invocations.get(task.id).strategy);
  const deadline = (run.startedAt ?? Date.now()) + job.timeoutMs;

  while (await task.paces.agent.nextLook(stopped)) {
    const { position, progress } = parser;
    await parseNewOutput(parser, task.layout.runFile(run.id, "stdout"));
    if (parser.state.breach) return { kind: "stream_limit", message: parser.state.breach };
    const meter = await readMeter(task, run, stopped);
    const now = Date.now();
    const printed = parser.position > position;
    const requested = meter !== undefined && meter.last_request_at !== lastRequestAt;
    if (printed) lastOutputAt = now;
    if (requested) lastRequestAt = meter.last_request_at;
    if (printed || requested)
      saveProgress(task, run, parser, {
        lastOutputAt,
        lastRequestAt,
        ...(meter && { usage: meter.usage, mends: meter.mends }),
      });

    const waiting = meter?.waiting;
    showWait(waiting);
    if (waiting && escalates && now >= outageEscalationTime(waiting.since, deadline, limits)) {
      return outageFailure(job.model, waiting, now, true);
    }

    // Silence does not count during a model request, or while the gateway or the launcher is unavailable.
    const excused = meter?.in_flight !== 0 || task.events.waitReason(task.id) !== undefined;
    // A build may be silent for long. The CLI's command timeout and the run's deadline end one that hangs.
    const inCommand = parser.state.reading.running !== undefined;
    if (parser.progress > progress || requested || excused || inCommand) lastProgressAt = now;
    if (now - lastProgressAt > limits.no_progress) {
      const message = `The agent printed no event and asked the model nothing for ${formatDuration(limits.no_progress)}; look for a command that hangs, or raise limits.no_progress.`;
      return { kind: "stalled", message };
    }
    // An agent is expected to stop by itself when it is refused; one that does not would hold its slot for nothing.
    const problem = meter?.problem;
    if (isFinalGatewayRefusal(problem) || meter?.problem?.reason === "empty_account") {
      exhaustedAt ??= now;
      if (now - exhaustedAt > limits.kill_grace) return problem;
    } else if (meter) exhaustedAt = undefined;
  }
  return undefined;
}
