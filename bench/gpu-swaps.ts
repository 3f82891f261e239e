// The real scheduler on a simulated GPU and clock, against first-come-first-served on the same arrivals,
// and with `swap: sleep` against without.
import { mean } from "../dist/server/evaluations/statistics.js";
import { gpuHost, vllm } from "../test/support/gpu-host.js";
import { MINUTE } from "../test/support/virtual-clock.js";
import { seeded } from "./lib/random.js";

const [TASKS, SLOTS, WORK_MS, LOAD_MS] = [60, 4, 10 * MINUTE, 6 * MINUTE];
const MODELS = ["a", "b", "c"];
const SEEDS = [1, 2, 3, 4, 5];
const GAPS = { "at once": 1, "one a minute": MINUTE, "one in 4 minutes": 4 * MINUTE };

/** The same number of tasks for each model, in a seeded order. */
function arrivals(seed, gapMs) {
  const random = seeded(seed);
  return Array.from({ length: TASKS }, (_, n) => ({ model: MODELS[n % MODELS.length], rank: random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ model }, n) => ({ model, at: n * gapMs }));
}

/** Neighbours in the queue that want the same model share its slots. */
function firstComeFirstServed(tasks) {
  const waits = [];
  let [resident, loads, readyAt, slotsFreeAt] = [undefined, 0, 0, Array(SLOTS).fill(0)];
  for (const { model, at } of tasks) {
    if (model !== resident) [resident, loads, readyAt] = [model, loads + 1, Math.max(at, ...slotsFreeAt) + LOAD_MS];
    slotsFreeAt.sort((a, b) => a - b);
    const startedAt = Math.max(at, readyAt, slotsFreeAt[0]);
    slotsFreeAt[0] = startedAt + WORK_MS;
    waits.push(startedAt - at);
  }
  return { loads, waits };
}

async function scheduled(tasks, { swap = "stop", life = { loadMs: LOAD_MS }, workMs = WORK_MS } = {}) {
  const models = Object.fromEntries(MODELS.map((name) => [name, vllm({ max_agents: SLOTS, swap })]));
  const host = gpuHost({ models, nextLife: () => life });
  for (const { model, at } of tasks) host.clock.after(at, () => host.task(model, workMs));
  await host.clock.run(tasks.at(-1).at);
  await host.finish(TASKS * (WORK_MS + LOAD_MS));
  const finished = host.tasks.filter(({ state, failure }) => state === "done" && !failure);
  if (finished.length < TASKS || host.faults.length > 0) throw new Error(`The simulation failed: ${host.faults}`);
  return { loads: host.loads.length, waits: finished.map(({ startedAt, arrivedAt }) => startedAt - arrivedAt) };
}

/**
 * From "Zero-Reload Model Switching with vLLM Sleep Mode" on vLLM's blog (26 October 2025): Qwen3-Coder-30B-A3B on one
 * A100, with vLLM 0.11.0 and sleep level 1. The wake is 2.9 s, and 1 s of its first prompt, which stands for the probe.
 */
const MEASURED = { loadMs: 47_400, sleepMs: 2800, wakeMs: 3900 };
const SLEEP_CASES = [
  ["10 min tasks at once, 47 s load", WORK_MS, 1, MEASURED],
  ["10 min tasks, one in 4 minutes, 47 s load", WORK_MS, 4 * MINUTE, MEASURED],
  ["2 min tasks, one in 4 minutes, 47 s load", 2 * MINUTE, 4 * MINUTE, MEASURED],
  ["10 min tasks, one in 4 minutes, 6 min load", WORK_MS, 4 * MINUTE, { ...MEASURED, loadMs: LOAD_MS }],
  ["2 min tasks, one in 4 minutes, 6 min load", 2 * MINUTE, 4 * MINUTE, { ...MEASURED, loadMs: LOAD_MS }],
];

async function sleepFigures() {
  const figures = [];
  for (const [title, workMs, gapMs, life] of SLEEP_CASES) {
    for (const swap of ["stop", "sleep"]) {
      const runs = [];
      for (const seed of SEEDS) runs.push(await scheduled(arrivals(seed, gapMs), { swap, life, workMs }));
      const waits = runs.flatMap((result) => result.waits);
      figures.push(
        { name: `${title}, ${swap}: loads`, value: mean(runs.map(({ loads }) => loads)), unit: "" },
        { name: `${title}, ${swap}: mean wait`, value: mean(waits) / 1000, unit: "s" },
        { name: `${title}, ${swap}: longest wait`, value: Math.max(...waits) / 1000, unit: "s" },
      );
    }
  }
  return figures;
}

export default async function run() {
  const figures = [];
  for (const [pace, gapMs] of Object.entries(GAPS)) {
    const results = { scheduler: [], "by arrival": [] };
    for (const seed of SEEDS) {
      results.scheduler.push(await scheduled(arrivals(seed, gapMs)));
      results["by arrival"].push(firstComeFirstServed(arrivals(seed, gapMs)));
    }
    for (const [policy, runs] of Object.entries(results)) {
      const waits = runs.flatMap((result) => result.waits);
      figures.push(
        { name: `${pace}, ${policy}: loads`, value: mean(runs.map(({ loads }) => loads)), unit: "" },
        { name: `${pace}, ${policy}: mean wait`, value: mean(waits) / MINUTE, unit: "min" },
        { name: `${pace}, ${policy}: longest wait`, value: Math.max(...waits) / MINUTE, unit: "min" },
      );
    }
    const worst = Math.max(...results.scheduler.map(({ loads }, n) => loads / results["by arrival"][n].loads));
    // The target is for a backlog. A trickle leaves less to batch.
    const atMost = gapMs <= MINUTE ? 25 : undefined;
    figures.push({ name: `${pace}: share of the loads, at worst`, value: 100 * worst, unit: "%", atMost });
  }
  return [...figures, ...(await sleepFigures())];
}
