import { AgentboxError } from "../contract/errors.js";
import type { Grouping, Stats, StatsRequest } from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";
import { filterOf } from "./filter.js";
import { isTaskLine, type TaskLine } from "./line.js";
import { Names } from "./names.js";
import { listParts, mayHold } from "./parts.js";
import { scanPart, type Visit } from "./scan.js";
import { Tally } from "./tally.js";
import { ZONE_STEP_MS, type Zone } from "./time.js";

/** Bounds the memory and the answer. It is 83 days of hours. */
const MAX_GROUPS = 2000;

type KeyOf = (task: TaskLine, run: RunSummary) => string;

function keysBy(by: Grouping, zone: Zone): KeyOf {
  if (by === "model" || by === "agent") return (_, run) => run[by];
  if (by === "user" || by === "repo") return (task) => task[by];
  let last = { step: Number.NaN, key: "" };
  return ({ ts }) => {
    const ms = Date.parse(ts);
    const step = Math.floor(ms / ZONE_STEP_MS);
    if (step !== last.step) {
      const clock = zone.clockAt(ms);
      last = { step, key: by === "day" ? clock.slice(0, 10) : `${clock.slice(0, 13)}:00${zone.offsetAt(ms)}` };
    }
    return last.key;
  };
}

/** Sums up the log's tasks in one pass, holding only the groups. */
export async function readStats(logsDir: string, request: StatsRequest, signal?: AbortSignal): Promise<Stats> {
  const { by = "model" } = request;
  const filter = filterOf(request);
  const keyOf = keysBy(by, filter.zone);
  const groups = new Map<string, Tally>();
  const total = new Tally();
  const names = request.names ? new Names() : undefined;
  let damaged = 0;

  const groupOf = (key: string): Tally => {
    const group = groups.get(key) ?? groups.set(key, new Tally()).get(key);
    if (group && groups.size <= MAX_GROUPS) return group;
    throw new AgentboxError("invalid_request", `That is over ${MAX_GROUPS} groups; narrow it with since or until.`);
  };
  const visit: Visit = (line) => {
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
  const parts = listParts(logsDir);
  for (const [at, part] of parts.entries()) {
    if (mayHold(parts, at, filter)) await scanPart(logsDir, part, 0, visit, signal);
  }

  const rows = [...groups].map(([key, group]) => ({ key, ...group.figures() }));
  // When the clocks go back, the later of two hours has the lower offset.
  rows.sort((a, b) => (by === "hour" ? Date.parse(a.key) - Date.parse(b.key) : a.key < b.key ? -1 : 1));
  return { by, time_zone: filter.zone.name, groups: rows, total: total.figures(), names: names?.lists(), damaged };
}
