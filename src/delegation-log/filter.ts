import { AgentboxError } from "../contract/errors.js";
import type { LogLine, LogRequest } from "../contract/public/log-api.js";
import { parseTimeFilter, TimeZone } from "../contract/time-zone.js";
import { finalState, isTaskLine } from "./parse-line.js";

export interface TimeRange {
  sinceMs: number;
  untilMs: number;
}

export interface LogFilter extends TimeRange {
  zone: TimeZone;
  matches(line: LogLine): boolean;
  matchesRun(run: Pick<LogLine, "model" | "agent">): boolean;
}

const allows = (wanted: string | undefined, value: unknown): boolean => wanted === undefined || wanted === value;

export function createLogFilter(request: LogRequest, now = Date.now()): LogFilter {
  const { since, until, user, repo, model, agent, state, kind, type, handle } = request;
  const zone = new TimeZone(request.time_zone);
  const sinceMs = since === undefined ? 0 : parseTimeFilter("since", since, zone, now);
  const untilMs = until === undefined ? Number.POSITIVE_INFINITY : parseTimeFilter("until", until, zone, now);
  if (sinceMs > untilMs) throw new AgentboxError("invalid_request", "since is later than until; swap them.");
  const isInPeriod = (ms: number): boolean => ms >= sinceMs && ms < untilMs;
  const matchesRun: LogFilter["matchesRun"] = (run) => allows(model, run.model) && allows(agent, run.agent);
  const matches = (line: LogLine): boolean =>
    allows(user, line.user) &&
    allows(type, line.type) &&
    allows(repo, line.repo) &&
    allows(handle, line.handle) &&
    allows(kind, line.kind) &&
    allows(state, finalState(line)) &&
    (isTaskLine(line) ? line.runs.some(matchesRun) : matchesRun(line)) &&
    ((since ?? until) === undefined || isInPeriod(Date.parse(line.ts)));
  return { zone, sinceMs, untilMs, matches, matchesRun };
}
