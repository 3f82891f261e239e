import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { lastingLeftovers } from "../../test/support/leftovers.js";
import { git } from "../../test/support/repos.js";
import { docker, remoteModel, SERVICES, startStack } from "../../test/support/stack.js";
import { startUpstream } from "../../test/support/upstream.js";
import { playCaller } from "./caller.js";
import { violationsOf } from "./invariants.js";
import { planTask, randomStream } from "./plan.js";

const CALLERS = 8;
/** Fewer than the callers, so that some kills meet a queue. */
const SLOTS = 6;

/**
 * Kills each of the three in a shuffled round, then all of them together, until `over` fires. The pace is set by
 * `progress`, since kills by the clock would leave a slow machine no time to finish any step.
 */
async function keepKilling(stack, random, { tally, progress }, over) {
  const pause = (ms) => sleep(ms, true, { signal: over }).catch(() => false);
  for (;;) {
    const left = [...SERVICES];
    const round = [...SERVICES.map(() => left.splice(random.below(left.length), 1)), SERVICES];
    for (const victims of round) {
      const due = progress() + 1 + random.below(3);
      while (progress() < due) if (!(await pause(50))) return;
      if (!(await pause(random.below(2000)))) return;
      await Promise.all(victims.map((name) => stack.kill(name)));
      for (const name of victims) tally(`kills of the ${name}`);
      await sleep(random.below(1000));
      await Promise.all(victims.map((name) => stack.start(name)));
    }
  }
}

/** The run of every sandbox that the engine starts, by the engine's own account. */
async function watchSandboxStarts(stack) {
  const label = [`agentbox.instance=${stack.dataDir}`, "agentbox.role=sandbox"];
  const events = await docker.getEvents({ filters: { type: ["container"], event: ["start"], label } });
  const runs = [];
  const lines = createInterface({ input: events }).on("error", () => {});
  lines.on("line", (line) => runs.push(JSON.parse(line).Actor.Attributes["agentbox.run"]));
  return { runs, close: () => events.destroy() };
}

async function playAll(stack, repo, { seed, count, signal, say, tally, counts }) {
  const plans = Array.from({ length: count }, (_, index) => planTask(seed, index));
  const played = [];
  const violations = [];
  const over = new AbortController();
  const progress = () => (counts.accepted ?? 0) + played.length;
  const callOneByOne = async () => {
    for (let plan = plans.shift(); plan && !over.signal.aborted && !signal.aborted; plan = plans.shift()) {
      try {
        const told = await playCaller(stack, repo, plan, { tally, signal: AbortSignal.any([signal, over.signal]) });
        const { kind, state } = told.answers.at(-1);
        tally(kind ?? state);
        if (played.push({ plan, ...told }) % 10 === 0) say(`${played.length} have ended`);
      } catch (error) {
        violations.push(`${plan.key} got no result: ${error.message}`);
      }
    }
  };
  await Promise.all([
    Promise.all(Array.from({ length: CALLERS }, callOneByOne)).finally(() => over.abort()),
    keepKilling(stack, randomStream(seed, "kills"), { tally, progress }, over.signal).finally(() => over.abort()),
  ]);
  return { played, violations };
}

/** The seed fixes what each agent and caller does, and the order and pace of the kills, but not what they meet. */
export async function runChaos({ seed, count, signal = new AbortController().signal, say = () => {} }) {
  const startedAt = Date.now();
  const counts = {};
  const tally = (what) => {
    counts[what] = (counts[what] ?? 0) + 1;
  };
  const upstream = await startUpstream({ handler: { text: "pong", delay: "300ms" } });
  const models = { chaos: remoteModel(upstream, { max_agents: SLOTS }) };
  const stack = await startStack({ config: { models, limits: { kill_grace: "1s" } } });
  const starts = await watchSandboxStarts(stack);
  try {
    const repo = stack.repo();
    const { played, violations } = await playAll(stack, repo, { seed, count, signal, say, tally, counts });
    if (signal.aborted) return { seed, violations: ["interrupted before anything was checked"] };

    violations.push(...(await lastingLeftovers(stack)).map((thing) => `left over: ${thing}`));
    const { delegations: listed } = await stack.call("list_delegations", { limit: 500 });
    const seen = { listed, log: stack.logLines(), sandboxStarts: starts.runs, modelRequests: upstream.requests };
    for (const task of played) violations.push(...(await violationsOf(stack, repo, task, seen)));
    git(repo, "fsck", "--strict");
    if (violations.length > 0) for (const name of SERVICES) say(`the ${name} logged:\n${stack.printed[name]}`);
    const seconds = Math.round((Date.now() - startedAt) / 1000);
    return { seed, delegations: played.length, seconds, counts, violations };
  } finally {
    starts.close();
    await Promise.all([stack.close(), upstream.close()]);
  }
}
