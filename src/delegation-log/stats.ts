import { AgentboxError } from "../contract/errors.js";
import type { Grouping, GroupStats, LogStats, StatsRequest } from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";
import { NO_USAGE, type Usage } from "../contract/public/token-usage.js";
import { createLogFilter } from "./filter.js";
import { type FinalState, isTaskLine, type TaskLine } from "./parse-line.js";
import { forEachLogLine, type LogLineVisitor, listLogSegments, mayOverlapRange } from "./segments.js";
import type { TimeZone } from "./time-zone.js";

/** Milliseconds up to 999 have a bucket each, and then each power of ten has those from 100 to 999 times a unit. */
const PER_POWER = 900;
const PER_BLOCK = 128;

function bucketForMs(ms: number): number {
  let power = 0;
  let unit = 1;
  for (; ms >= unit * 1000; unit *= 10) power++;
  return power * PER_POWER + Math.round(ms / unit);
}

function bucketToMs(bucket: number): number {
  const power = Math.max(0, Math.floor((bucket - 100) / PER_POWER));
  return (bucket - power * PER_POWER) * 10 ** power;
}

/** Gives percentiles of any number of durations in bounded memory, by rounding each to three significant digits. */
class DurationHistogram {
  readonly #blocks: (Uint32Array | undefined)[] = [];
  #size = 0;

  add(seconds: number): void {
    const bucket = bucketForMs(Math.round(seconds * 1000));
    const index = Math.floor(bucket / PER_BLOCK);
    const block = this.#blocks[index] ?? new Uint32Array(PER_BLOCK);
    this.#blocks[index] = block;
    block[bucket % PER_BLOCK] = (block[bucket % PER_BLOCK] ?? 0) + 1;
    this.#size++;
  }

  summary(): GroupStats["wait_seconds"] {
    return this.#size > 0 ? { median: this.#percentile(50), p95: this.#percentile(95) } : undefined;
  }

  /** By nearest rank. */
  #percentile(percent: number): number {
    let bucket = -1;
    for (let left = Math.ceil((this.#size * percent) / 100); left > 0; ) {
      bucket++;
      left -= this.#blocks[Math.floor(bucket / PER_BLOCK)]?.[bucket % PER_BLOCK] ?? 0;
    }
    return bucketToMs(bucket) / 1000;
  }
}

/** The state to count for runs whose work was not delivered: the best among those that were last in their attempt. */
function stateOfUnchosenRuns({ state, runs }: TaskLine, groupRuns: RunSummary[]): FinalState {
  const hasLaterRound = (run: RunSummary): boolean =>
    runs.some(({ attempt, round }) => attempt === run.attempt && round > run.round);
  const states = groupRuns.map((run): FinalState => {
    if (run.kind || hasLaterRound(run)) return "failed";
    return run.cancelled || (state === "cancelled" && !run.checks_passed) ? "cancelled" : "completed";
  });
  return (["completed", "failed"] as const).find((each) => states.includes(each)) ?? "cancelled";
}

const ratio = (part: number, whole: number): number | undefined => (whole > 0 ? part / whole : undefined);

/** The sums of one group. */
class GroupTotals {
  readonly #stateCounts = { completed: 0, failed: 0, cancelled: 0 };
  readonly #usage: Usage = { ...NO_USAGE };
  readonly #waits = new DurationHistogram();
  readonly #runTimes = new DurationHistogram();
  /** In the gateway's billionths of a dollar, which add up exactly. */
  #nanoUsd: number | undefined;
  #runs = 0;
  #passingBranches = 0;

  /** `groupRuns` are the task's runs that belong to this group. */
  add(task: TaskLine, groupRuns: RunSummary[]): void {
    this.#runs += groupRuns.length;
    for (const { usage } of groupRuns) this.#addUsage(usage);
    const isAll = groupRuns.length === task.runs.length;
    const chosen = isAll ? undefined : groupRuns.find((run) => run.chosen);
    if (!isAll && !chosen) {
      this.#stateCounts[stateOfUnchosenRuns(task, groupRuns)]++;
      return;
    }
    this.#stateCounts[task.state]++;
    if (task.state === "completed" && task.commit !== undefined && task.commit !== task.base) this.#passingBranches++;
    // The line's times are those of the chosen attempt, and cannot be split among its runs.
    if (chosen && task.runs.some((run) => run.attempt === chosen.attempt && !groupRuns.includes(run))) return;
    this.#waits.add(task.timings.wait_seconds);
    if (task.timings.run_seconds > 0) this.#runTimes.add(task.timings.run_seconds);
  }

  figures(): GroupStats {
    const { completed, failed, cancelled } = this.#stateCounts;
    const { input_tokens, cache_read_tokens, cache_write_tokens } = this.#usage;
    const costUsd = this.#nanoUsd === undefined ? undefined : this.#nanoUsd / 1e9;
    return {
      tasks: completed + failed + cancelled,
      runs: this.#runs,
      ...this.#stateCounts,
      pass_rate: ratio(completed, completed + failed),
      passing_branches: this.#passingBranches,
      usage: { ...this.#usage, cost_usd: costUsd },
      cache_hit_rate: ratio(cache_read_tokens, input_tokens + cache_read_tokens + cache_write_tokens),
      cost_per_passing_branch_usd: costUsd === undefined ? undefined : ratio(costUsd, this.#passingBranches),
      wait_seconds: this.#waits.summary(),
      run_seconds: this.#runTimes.summary(),
    };
  }

  #addUsage(usage: Usage): void {
    const sum = this.#usage;
    sum.requests += usage.requests;
    sum.input_tokens += usage.input_tokens;
    sum.cache_read_tokens += usage.cache_read_tokens;
    sum.cache_write_tokens += usage.cache_write_tokens;
    sum.output_tokens += usage.output_tokens;
    sum.total_tokens += usage.total_tokens;
    sum.estimated ||= usage.estimated === true;
    if (usage.cost_usd !== undefined) this.#nanoUsd = (this.#nanoUsd ?? 0) + Math.round(usage.cost_usd * 1e9);
  }
}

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
