import { setTimeout as sleep } from "node:timers/promises";
import type { Failure } from "../../contract/errors.js";
import type { RunMeter } from "../../contract/internal/gateway-api.js";
import { formatDuration } from "../../util/units.js";
import type { AgentJob, Run } from "../store/records.js";
import type { Drive } from "./drive.js";
import type { EventStream } from "./event-stream.js";
import { isSpent } from "./judge.js";
import { catchUp, resumeStream } from "./output-tail.js";

const TICK_MS = 500;
const METER_TIMEOUT_MS = 5000;

function readMeter(drive: Drive, run: Run, over: AbortSignal): Promise<RunMeter | undefined> {
  const signal = AbortSignal.any([over, AbortSignal.timeout(METER_TIMEOUT_MS)]);
  return drive.gateway("read_meter", { invocation: drive.id, run: run.id }, signal).catch(() => undefined);
}

function saveProgress(drive: Drive, run: Run, stream: EventStream, change: Partial<Run>): void {
  try {
    drive.store.unsynced(() => {
      drive.store.tails.put(run.id, stream.state);
      drive.store.runs.update(run.id, change);
    });
    drive.board.changed(drive.id);
  } catch (error) {
    // It can all be read again from the file and the gateway, and the limits must be watched meanwhile.
    drive.log.debug({ err: error }, "progress was not stored");
  }
}

/** Follows a working agent's output and meter until `over` fires, or until it breaks a limit, which is returned. */
export async function watchAgent(
  drive: Drive,
  run: Run,
  job: AgentJob,
  over: AbortSignal,
): Promise<Failure | undefined> {
  const { limits } = drive.config;
  const stream = resumeStream(drive, run.id, job);
  let { lastOutputAt, lastRequestAt } = run;
  let lastProgressAt = Date.now();
  let spentAt: number | undefined;

  while (await sleep(TICK_MS, true, { signal: over }).catch(() => false)) {
    const { position, progress } = stream;
    await catchUp(stream, drive.layout.runFile(run.id, "stdout"));
    if (stream.state.breach) return { kind: "stream_limit", message: stream.state.breach };
    const meter = await readMeter(drive, run, over);
    const now = Date.now();
    const printed = stream.position > position;
    const asked = meter !== undefined && meter.last_request_at !== lastRequestAt;
    if (printed) lastOutputAt = now;
    if (asked) lastRequestAt = meter.last_request_at;
    if (printed || asked)
      saveProgress(drive, run, stream, { lastOutputAt, lastRequestAt, ...(meter && { usage: meter.usage }) });

    // While the gateway is away the silence is not the agent's fault, and while the launcher is it may have ended.
    const excused = meter?.in_flight !== 0 || drive.board.waitReason(drive.id) !== undefined;
    // A build may be silent for long. The CLI's command timeout and the run's deadline end one that hangs.
    const inCommand = stream.state.reading.running !== undefined;
    if (stream.progress > progress || asked || excused || inCommand) lastProgressAt = now;
    if (now - lastProgressAt > limits.no_progress) {
      const message = `The agent printed no event and asked the model nothing for ${formatDuration(limits.no_progress)}; look for a command that hangs, or raise limits.no_progress.`;
      return { kind: "stalled", message };
    }
    // An agent is expected to stop by itself when it is refused; one that does not would hold its slot for nothing.
    if (isSpent(meter?.problem)) {
      spentAt ??= now;
      if (now - spentAt > limits.kill_grace) return { kind: meter.problem.kind, message: meter.problem.message };
    }
  }
  return undefined;
}
