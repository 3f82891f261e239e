import type { Agent, AgentEventSummary } from "./agent.js";
import type { RawTranscriptStep } from "./transcript-steps.js";

// The list is stored, and a sandbox can print any ids, so both are bounded.
const MAX_RUNNING = 64;
const MAX_ID_CHARS = 128;

function stillRunning(before: string[], steps: RawTranscriptStep[]): string[] {
  const running = new Set(before);
  for (const { type, action, call_id } of steps) {
    const id = call_id?.slice(0, MAX_ID_CHARS);
    if (id === undefined) continue;
    if (type === "call" && action === "run") running.add(id);
    if (type === "result") running.delete(id);
  }
  return [...running].slice(-MAX_RUNNING);
}

/** An agent's reader of events, which also keeps `AgentEventSummary.running`. */
export function withRunningCommandTracking({ readEvent, readSteps, reportsCommandsLate }: Agent): Agent["readEvent"] {
  if (!readEvent || !readSteps) return readEvent;
  return (previous, event): AgentEventSummary | undefined => {
    const summary = readEvent(previous, event);
    if (!summary) return undefined;
    // Once it has given its verdict, the CLI waits for no command.
    if (summary.verdict) return { ...summary, running: undefined };
    const running = reportsCommandsLate ? ["unreported"] : stillRunning(summary.running ?? [], readSteps(event));
    return { ...summary, running: running.length > 0 ? running : undefined };
  };
}
