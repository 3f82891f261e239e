import { AgentboxError } from "../contract/errors.js";
import type { Grouping, LogStats, StatsRequest } from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";
import { createLogFilter } from "./filter.js";
import { GroupTotals } from "./group-totals.js";
import { isTaskLine, type TaskLine } from "./parse-line.js";
import { forEachLogLine, type LogLineVisitor, listLogSegments, mayOverlapRange } from "./segments.js";
import type { TimeZone } from "./time-zone.js";

const MAX_NAMES = 2000;

type Lists = NonNullable<LogStats["names"]>;

/** Collects the models, agents, repositories and users in the log, which the dashboard offers as filters. */
class FilterValueCollector {
  readonly #seen: Record<keyof Lists, Set<string>> = {
    model: new Set(),
    agent: new Set(),
    repo: new Set(),
    user: new Set(),
  };

  add({ repo, user }: TaskLine, runs: RunSummary[]): void {
    this.#note("repo", repo);
    this.#note("user", user);
    for (const { model, agent } of runs) {
      this.#note("model", model);
      this.#note("agent", agent);
    }
  }

  lists(): Lists {
    const sorted = (field: keyof Lists): string[] => [...this.#seen[field]].sort();
    return { model: sorted("model"), agent: sorted("agent"), repo: sorted("repo"), user: sorted("user") };
  }

  #note(field: keyof Lists, name: string): void {
    if (this.#seen[field].size < MAX_NAMES) this.#seen[field].add(name);
  }
}

/** Bounds the memory and the answer. It is 83 days of hours. */
const MAX_GROUPS = 2000;

type GroupKey = (task: TaskLine, run: RunSummary) => string;

function groupKeyFunction(by: Grouping, zone: TimeZone): GroupKey {
  if (by === "model" || by === "agent") return (_, run) => run[by];
  if (by === "user" || by === "repo") return (task) => task[by];
  return ({ ts }) => {
    const ms = Date.parse(ts);
    const clock = zone.clockAt(ms);
    return by === "day" ? clock.slice(0, 10) : `${clock.slice(0, 13)}:00${zone.offsetAt(ms)}`;
  };
}

/** Sums up the log's tasks in one pass, holding only the groups. */
export async function readLogStats(logsDir: string, request: StatsRequest, signal?: AbortSignal): Promise<LogStats> {
  const { by = "model" } = request;
  const filter = createLogFilter(request);
  const keyOf = groupKeyFunction(by, filter.zone);
  const groups = new Map<string, GroupTotals>();
  const total = new GroupTotals();
  const names = request.names ? new FilterValueCollector() : undefined;
  let damaged = 0;

  const groupOf = (key: string): GroupTotals => {
    const group = groups.get(key) ?? groups.set(key, new GroupTotals()).get(key);
    if (group && groups.size <= MAX_GROUPS) return group;
    throw new AgentboxError("invalid_request", `That is over ${MAX_GROUPS} groups; narrow it with since or until.`);
  };
  const visit: LogLineVisitor = (line) => {
    if (!line) damaged++;
    if (!line || !isTaskLine(line) || !filter.matches(line)) return false;
    const runs = line.runs.filter(filter.matchesRun);
    total.add(line, runs);
    names?.add(line, runs);
    const keys = runs.map((run) => keyOf(line, run));
    keys.forEach((key, at) => {
      if (keys.indexOf(key) === at)
        groupOf(key).add(line, runs.length === 1 ? runs : runs.filter((_, n) => keys[n] === key));
    });
    return false;
  };
  const segments = listLogSegments(logsDir);
  for (const [at, segment] of segments.entries()) {
    if (mayOverlapRange(segments, at, filter)) await forEachLogLine(logsDir, segment, 0, visit, signal);
  }

  const rows = [...groups].map(([key, group]) => ({ key, ...group.figures() }));
  // When the clocks go back, the later of two hours has the lower offset.
  rows.sort((a, b) => (by === "hour" ? Date.parse(a.key) - Date.parse(b.key) : a.key < b.key ? -1 : 1));
  return { by, time_zone: filter.zone.name, groups: rows, total: total.figures(), names: names?.lists(), damaged };
}
