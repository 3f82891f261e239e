import { AgentboxError } from "../contract/errors.js";
import { addUsage, NO_USAGE } from "../contract/public/add-usage.js";
import type { GroupStats, LogStats, StatsGrouping, StatsRequest } from "../contract/public/log-api.js";
import { ModelServerTotals } from "../contract/public/model-server-stats.js";
import type { RunSummary } from "../contract/public/results.js";
import { unpricedTokens } from "../contract/public/unpriced-tokens.js";
import { type TimeZone, ZONE_OFFSET_STEP_MS } from "../contract/time-zone.js";
import { createLogFilter } from "./filter.js";
import { type FinalState, isTaskLine, type TaskLogLine } from "./parse-line.js";
import { forEachLogLine, type LogLineVisitor } from "./read-lines.js";
import { listLogSegments, mayOverlapRange } from "./segments.js";
import { emptyWorkTotals, WorkStatusTotals } from "./work-totals.js";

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
  /** A `Map` of counts would add tens of MiB to a year's stats by day. */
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
function stateOfUnchosenRuns({ state, runs }: TaskLogLine, groupRuns: RunSummary[]): FinalState {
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
  #usage = NO_USAGE;
  readonly #serving = new ModelServerTotals();
  readonly #waits = new DurationHistogram();
  readonly #runTimes = new DurationHistogram();
  #runs = 0;
  #passingBranches = 0;
  #pricedBranches = 0;
  #unpricedTasks = 0;
  /** No branch can come of it. */
  #evaluationsUsd = 0;
  readonly #work = emptyWorkTotals();

  /** `groupRuns` are the task's runs that belong to this group. */
  add(task: TaskLogLine, groupRuns: RunSummary[], recentTasks: WorkStatusTotals): void {
    const share = recentTasks.add(task, groupRuns, this.#work);
    this.#runs += groupRuns.length;
    for (const { usage } of groupRuns) this.#usage = addUsage(this.#usage, usage);
    for (const { usage } of task.evaluation ? groupRuns : []) this.#evaluationsUsd += usage.cost_usd ?? 0;
    for (const run of groupRuns) this.#serving.add(run);
    if (groupRuns.some(({ usage }) => unpricedTokens(usage) > 0)) this.#unpricedTasks++;
    const isAll = groupRuns.length === task.runs.length;
    const chosen = isAll ? undefined : groupRuns.find((run) => run.chosen);
    if (!isAll && !chosen) {
      this.#stateCounts[stateOfUnchosenRuns(task, groupRuns)]++;
      return;
    }
    this.#stateCounts[task.state]++;
    if (task.state === "completed" && task.commit !== undefined && task.commit !== task.base) {
      // A follow-up does not count its branch again.
      const isFirstPrompt = task.previous_invocation_id === undefined;
      const hasCost = groupRuns.some(({ usage }) => usage.cost_usd !== undefined);
      if (isFirstPrompt || !share.hasPassingBranch) this.#passingBranches++;
      if (hasCost && (isFirstPrompt || !share.hasPricedBranch)) this.#pricedBranches++;
      share.hasPassingBranch = true;
      share.hasPricedBranch ||= hasCost;
    }
    // The line's times are those of the chosen attempt, and cannot be split among its runs.
    if (chosen && task.runs.some((run) => run.attempt === chosen.attempt && !groupRuns.includes(run))) return;
    this.#waits.add(task.timings.wait_seconds);
    if (task.timings.run_seconds > 0) this.#runTimes.add(task.timings.run_seconds);
  }

  figures(): GroupStats {
    const { completed, failed, cancelled } = this.#stateCounts;
    const { estimated, cost_usd: costUsd } = this.#usage;
    return {
      tasks: completed + failed + cancelled,
      runs: this.#runs,
      ...this.#stateCounts,
      pass_rate: ratio(completed, completed + failed),
      passing_branches: this.#passingBranches,
      priced_branches: this.#pricedBranches,
      unpriced_tasks: this.#unpricedTasks,
      usage: { ...this.#usage, estimated: estimated === true, cost_usd: costUsd },
      ...this.#serving.rates(),
      cost_per_passing_branch_usd:
        costUsd === undefined ? undefined : ratio(costUsd - this.#evaluationsUsd, this.#pricedBranches),
      work: this.#work,
      wait_seconds: this.#waits.summary(),
      run_seconds: this.#runTimes.summary(),
    };
  }
}

const NAME_FIELDS = ["model", "agent", "repo", "user"] as const;
const MAX_NAMES = 2000;

/** Collects the models, agents, repositories and users in the log, which the dashboard offers as filters. */
class FilterValueCollector {
  readonly #seen = new Map(NAME_FIELDS.map((field) => [field, new Set<string>()]));

  add({ repo, user }: TaskLogLine, { model, agent }: RunSummary): void {
    const values = { model, agent, repo, user };
    for (const [field, seen] of this.#seen) if (seen.size < MAX_NAMES) seen.add(values[field]);
  }

  lists(): LogStats["names"] {
    return Object.fromEntries([...this.#seen].map(([field, seen]) => [field, [...seen].sort()])) as LogStats["names"];
  }
}

/** Bounds the memory and the answer. It is 83 days of hours. */
const MAX_GROUPS = 2000;

function groupKeyFunction(by: StatsGrouping, zone: TimeZone): (task: TaskLogLine, run: RunSummary) => string {
  if (by === "model" || by === "agent") return (_, run) => run[by];
  if (by === "user" || by === "repo") return (task) => task[by];
  // Lines come in time order, and formatting the time of each would add seconds to a year's stats.
  let last = { step: Number.NaN, key: "" };
  return ({ ts }) => {
    const ms = Date.parse(ts);
    const step = Math.floor(ms / ZONE_OFFSET_STEP_MS);
    if (step === last.step) return last.key;
    last = { step, key: zone.keyOf(by, ms) };
    return last.key;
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
  const work = new WorkStatusTotals();
  let damaged = 0;

  const groupOf = (key: string): GroupTotals => {
    const group = groups.get(key) ?? groups.set(key, new GroupTotals()).get(key);
    if (group && groups.size <= MAX_GROUPS) return group;
    throw new AgentboxError("invalid_request", `That is over ${MAX_GROUPS} groups; narrow it with since or until.`);
  };
  const observe: LogLineVisitor = (line) => {
    if (line) work.observe(line);
    return false;
  };
  const visit: LogLineVisitor = (line, start, end) => {
    if (!line) damaged++;
    if (!line || !isTaskLine(line) || !filter.matches(line)) return observe(line, start, end);
    const runs = line.runs.filter(filter.matchesRun);
    total.add(line, runs, work);
    for (const run of runs) names?.add(line, run);
    const keys = runs.map((run) => keyOf(line, run));
    for (const key of new Set(keys)) {
      const groupRuns = runs.filter((_, at) => keys[at] === key);
      groupOf(key).add(line, groupRuns, work);
    }
    return observe(line, start, end);
  };
  const segments = listLogSegments(logsDir);
  for (const [at, segment] of segments.entries()) {
    if (mayOverlapRange(segments, at, filter)) await forEachLogLine(logsDir, segment, 0, visit, signal);
    // A task of the period may have been merged after it.
    else if (work.hasUnsettledTasks()) await forEachLogLine(logsDir, segment, 0, observe, signal);
  }
  work.finish();

  const rows = [...groups].map(([key, group]) => ({ key, ...group.figures() }));
  // When the clocks go back, the later of two hours has the lower offset.
  rows.sort((a, b) => (by === "hour" ? Date.parse(a.key) - Date.parse(b.key) : a.key < b.key ? -1 : 1));
  return { by, time_zone: filter.zone.name, groups: rows, total: total.figures(), names: names?.lists(), damaged };
}
