// What the CLI and the dashboard both show of a line of the log. The dashboard cannot load zod, so this imports no schema.
import { addUsage, NO_USAGE } from "./add-usage.js";
import type { LogLine } from "./log-api.js";
import type { Timings } from "./results.js";

/** The line with only those runs, and their usage, that a filter by model or agent matches, as `stats` counts them. */
export function withMatchingRuns(line: LogLine, { model, agent }: Pick<LogLine, "model" | "agent">): LogLine {
  const runs = line.runs?.filter((run) => (model ?? run.model) === run.model && (agent ?? run.agent) === run.agent);
  if (!runs || runs.length === line.runs?.length) return line;
  return { ...line, runs, usage: runs.map(({ usage }) => usage).reduce(addUsage, NO_USAGE) };
}

/** How long a task took, without its waits for a set-up, a slot or a model. */
export function secondsExcludingWaits({ wall_seconds, wait_seconds }: Timings): number {
  return Math.max(0, wall_seconds - wait_seconds);
}
