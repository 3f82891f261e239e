import { Counter, Histogram, type Registry } from "prom-client";
import { agentNames } from "../../agents/index.js";
import type { Config } from "../../config/schema.js";
import { FAILURE_KINDS } from "../../contract/errors.js";
import type { LogLine } from "../../contract/public/log-api.js";
import { finalState, isTaskLine, type TaskLine } from "../../delegation-log/parse-line.js";

const TOKEN_TYPES = ["input", "cache_read", "cache_write", "output"] as const;
const BUCKETS_SECONDS = [1, 5, 15, 60, 180, 600, 1800, 3600, 10_800];

/** Limits a label's values to the names in the config. */
const known = (names: string[], name: string): string => (names.includes(name) ? name : "(other)");

/** Registers the counters of finished work, and returns a function that counts one line of the log. */
export function registerOutcomeMetrics(registry: Registry, config: Config): (line: LogLine) => void {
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
  const checks = counter("checks", "Calls of run_checks that ended.", "state");
  const refusals = counter("refusals", "Requests for work that were refused.", "code");
  const waits = histogram("task_wait_seconds", "How long tasks waited for a slot and a model.");
  const runTimes = histogram("task_run_seconds", "How long agents worked on tasks.");

  // Prometheus sees no increase in a series' first sample.
  for (const kind of FAILURE_KINDS) failures.inc({ kind }, 0);
  for (const model of Object.keys(config.models)) {
    for (const state of ["completed", "failed", "cancelled"]) tasks.inc({ model, state }, 0);
    for (const type of TOKEN_TYPES) tokens.inc({ model, type }, 0);
    for (const each of [requests, cost]) each.inc({ model }, 0);
  }

  const countTask = (task: TaskLine): void => {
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
      for (const type of TOKEN_TYPES) tokens.inc({ model, type }, usage[`${type}_tokens`]);
    }
  };
  return (line) => {
    if (isTaskLine(line)) countTask(line);
    else if (line.type === "check") checks.inc({ state: finalState(line) ?? "" });
    else if (line.type === "refusal") refusals.inc({ code: line.code ?? "" });
  };
}
