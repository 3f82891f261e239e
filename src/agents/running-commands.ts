import type { Agent, Reading } from "./agent.js";
import type { RawStep } from "./steps.js";

// The list is stored with the reading, and a sandbox can print any ids.
const MAX_RUNNING = 64;
const MAX_ID_CHARS = 128;

function afterSteps(before: string[], steps: RawStep[]): string[] {
  const running = new Set(before);
  for (const { type, action, call_id } of steps) {
    const id = call_id?.slice(0, MAX_ID_CHARS);
    if (id === undefined) continue;
    if (type === "call" && action === "run") running.add(id);
    if (type === "result") running.delete(id);
  }
  return [...running].slice(-MAX_RUNNING);
}

/** An agent's reader of events, which also keeps `Reading.running`. */
export function trackingCommands({ readEvent, stepsOf, reportsCommandsLate }: Agent): Agent["readEvent"] {
  if (!readEvent || !stepsOf) return readEvent;
  return (previous, event): Reading | undefined => {
    const reading = readEvent(previous, event);
    if (!reading) return undefined;
    // Once it has given its verdict, the CLI waits for no command.
    if (reading.verdict) return { ...reading, running: undefined };
    const running = reportsCommandsLate ? ["unreported"] : afterSteps(reading.running ?? [], stepsOf(event));
    return { ...reading, running: running.length > 0 ? running : undefined };
  };
}
