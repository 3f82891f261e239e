import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { agentNames } from "../agents/find-agent.js";
import type { Config } from "../config/schema.js";
import { type ErrorCode, FAILURE_KINDS } from "../contract/errors.js";
import { type LogLine, MAX_PAGE_LINES } from "../contract/public/log-api.js";
import { inputTokensForCacheHitRate } from "../contract/public/model-server-stats.js";
import { PHASES } from "../contract/public/results.js";
import { unpricedTokens } from "../contract/public/unpriced-tokens.js";
import { FINAL_STATES, finalState, isTaskLine, type TaskLogLine } from "../delegation-log/parse-line.js";
import { readLogPage } from "../delegation-log/read-page.js";
import type { ServiceContext } from "../service/start-service.js";
import { KeyedMutex } from "../util/keyed-mutex.js";
import { isDraining } from "./maintenance/drain.js";
import type { OutageWatcher } from "./model-servers/outage-watcher.js";
import { listRunningTasks } from "./results/task-runs.js";
import type { Scheduler } from "./scheduler/scheduler.js";
import type { Store } from "./store/store.js";

export interface MetricsSources extends Pick<ServiceContext, "config" | "layout"> {
  store: Store;
  scheduler: Scheduler;
  outages: Pick<OutageWatcher, "held">;
}

type Sample = [labels: Record<string, string>, value: number];

/** Registers the gauges of current work. They are reset on each scrape, so that a removed model disappears. */
export function registerStateMetrics(
  registry: Registry,
  { config, layout, scheduler, outages, store }: MetricsSources,
): void {
  const gauge = (name: string, help: string, labelNames: string[], samples: () => Sample[]): void => {
    const made: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect: (): void => {
        made.reset();
        for (const [labels, value] of samples()) made.set(labels, value);
      },
    });
  };
  const single = (name: string, help: string, read: () => number): void => gauge(name, help, [], () => [[{}, read()]]);
  const perModel = (name: string, help: string, read: (model: string) => number): void =>
    gauge(name, help, ["model"], () => Object.keys(config.models).map((model) => [{ model }, read(model)]));

  gauge("agentbox_tasks_running", "Tasks and checks that have not ended.", ["phase"], () => {
    const phases = listRunningTasks(store).map(({ phase }) => phase);
    const open = PHASES.filter((phase) => phase !== "done");
    return open.map((phase) => [{ phase }, phases.filter((each) => each === phase).length]);
  });
  perModel("agentbox_model_slots", "Runs that a model takes at once.", (name) => config.models[name]?.max_agents ?? 0);
  perModel("agentbox_model_slots_used", "Runs that hold a slot.", (name) => scheduler.load(name).used);
  perModel(
    "agentbox_model_queued",
    "Runs that wait for a slot.",
    (name) => scheduler.load(name).queued + outages.held(name),
  );
  perModel("agentbox_model_sleeping", "1 while a model sleeps.", (name) => Number(scheduler.sleeping.has(name)));
  gauge("agentbox_gpu_held", "1 for the model server that holds a GPU.", ["gpu", "engine", "phase"], () =>
    [...scheduler.modelServers.values()].flatMap(({ id, gpus, phase }) =>
      gpus.map((gpu): Sample => [{ gpu: String(gpu), engine: id, phase }, 1]),
    ),
  );
  single("agentbox_draining", "1 while new work is refused by a drain.", () => Number(isDraining(layout)));
  single("process_resident_memory_bytes", "The server's resident memory.", () => process.memoryUsage.rss());
  single("process_start_time_seconds", "When the server started.", () => performance.timeOrigin / 1000);
}

const TOKEN_TYPES = ["input", "cache_read", "cache_write", "output"] as const;
/** The refusals that say something about the host, and not about the request. */
const HOST_REFUSALS: ErrorCode[] = [
  "daemon_unavailable",
  "engine_unavailable",
  "agent_unavailable",
  "disk_full",
  "draining",
  "internal",
];
const BUCKETS_SECONDS = [1, 5, 15, 60, 180, 600, 1800, 3600, 10_800];

/** Limits a label's values to the names in the config. */
const known = (names: string[], name: string): string => (names.includes(name) ? name : "(other)");

/** Registers the counters of finished work, and returns a function that counts one line of the log. */
function registerOutcomeMetrics(registry: Registry, config: Config): (line: LogLine) => void {
  const registers = [registry];
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name: `agentbox_${name}_total`, help, labelNames, registers });
  const histogram = (name: string, help: string): Histogram =>
    new Histogram({ name: `agentbox_${name}`, help, labelNames: ["model"], buckets: BUCKETS_SECONDS, registers });
  const tasks = counter("tasks", "Tasks that ended, by the model of their result.", "model", "state");
  const failures = counter("task_failures", "Tasks that failed.", "kind");
  const runs = counter("runs", "Agent runs of tasks that ended.", "model", "agent");
  const requests = counter("model_requests", "Model requests of tasks that ended.", "model");
  const tokens = counter("tokens", "Tokens of tasks that ended.", "model", "type");
  const cost = counter("cost_usd", "Cost of tasks that ended, by the configured prices.", "model");
  const unpriced = counter(
    "unpriced_tokens",
    "Tokens that the cost leaves out, since their model has no price.",
    "model",
  );
  const cacheCounted = counter("cache_counted_tokens", "Input tokens whose server says how many it cached.", "model");
  const timedTokens = counter("timed_output_tokens", "Output tokens of the requests that were timed.", "model");
  const timedSeconds = counter("timed_request_seconds", "How long the requests that were timed took.", "model");
  const checks = counter("checks", "Calls of run_checks that ended.", "state");
  const refusals = counter("refusals", "Requests for work that were refused.", "code");
  const waits = histogram("task_wait_seconds", "How long tasks waited for a slot and a model.");
  const runTimes = histogram("task_run_seconds", "How long agents worked on tasks.");

  // Prometheus sees no increase in a series' first sample.
  for (const kind of FAILURE_KINDS) failures.inc({ kind }, 0);
  for (const code of HOST_REFUSALS) refusals.inc({ code }, 0);
  for (const state of FINAL_STATES) checks.inc({ state }, 0);
  for (const model of Object.keys(config.models)) {
    for (const state of FINAL_STATES) tasks.inc({ model, state }, 0);
    for (const each of [waits, runTimes]) each.zero({ model });
    for (const type of TOKEN_TYPES) tokens.inc({ model, type }, 0);
    for (const each of [requests, cost, unpriced, cacheCounted, timedTokens, timedSeconds]) each.inc({ model }, 0);
  }

  const countTask = (task: TaskLogLine): void => {
    const [models, agents] = [Object.keys(config.models), agentNames(config)];
    const lead = { model: known(models, task.model ?? "") };
    tasks.inc({ ...lead, state: task.state });
    if (task.kind) failures.inc({ kind: task.kind });
    waits.observe(lead, task.timings.wait_seconds);
    if (task.timings.run_seconds > 0) runTimes.observe(lead, task.timings.run_seconds);
    for (const { usage, ...run } of task.runs) {
      const model = known(models, run.model);
      runs.inc({ model, agent: known(agents, run.agent) });
      requests.inc({ model }, usage.requests);
      cost.inc({ model }, usage.cost_usd ?? 0);
      unpriced.inc({ model }, unpricedTokens(usage));
      cacheCounted.inc({ model }, inputTokensForCacheHitRate({ usage, ...run }));
      timedTokens.inc({ model }, run.serving?.output_tokens ?? 0);
      timedSeconds.inc({ model }, run.serving?.seconds ?? 0);
      for (const type of TOKEN_TYPES) tokens.inc({ model, type }, usage[`${type}_tokens`]);
    }
  };
  return (line) => {
    if (isTaskLine(line)) countTask(line);
    else if (line.type === "check" && !line.no_tests) checks.inc({ state: finalState(line) ?? "" });
    else if (line.type === "refusal") refusals.inc({ code: line.code ?? "" });
  };
}

export type MetricsRenderer = () => Promise<{ type: string; text: string }>;

/** Each scrape counts the log's lines since the last, so a server that nobody scrapes keeps no counters. */
export function createMetricsRenderer(sources: MetricsSources, startedAt: Date): MetricsRenderer {
  const registry = new Registry();
  const count = registerOutcomeMetrics(registry, sources.config);
  registerStateMetrics(registry, sources);
  const request = { since: startedAt.toISOString(), order: "oldest", limit: MAX_PAGE_LINES } as const;
  const lock = new KeyedMutex();
  let cursor: string | undefined;
  return () =>
    lock.run("", async () => {
      for (let more = true; more; ) {
        const page = await readLogPage(sources.layout.logsDir, { ...request, cursor });
        page.lines.forEach(count);
        ({ cursor, more } = page);
      }
      return { type: registry.contentType, text: await registry.metrics() };
    });
}
