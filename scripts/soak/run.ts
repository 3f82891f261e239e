import { setTimeout as sleep } from "node:timers/promises";
import { lastingLeftovers } from "../../test/support/leftovers.js";
import { docker, remoteModel, startStack } from "../../test/support/stack.js";
import { startUpstream } from "../../test/support/upstream.js";
import { findLeaks } from "./find-leaks.js";
import { listVolumes, readMemoryMib, sample } from "./sample.js";
import { CYCLE, makeWorld } from "./tasks.js";

const AT_ONCE = 3;
/** Long enough for V8 to give memory back and for idle connections to close. It costs no CPU. */
const REST_MS = 30_000;
const SAY_EVERY = 50;

async function soak(stack, { count, signal, say }) {
  const world = makeWorld(stack);
  const violations = [];
  let begun = 0;
  const worker = async (upTo) => {
    while (begun < upTo && !signal.aborted) {
      const n = begun++;
      await CYCLE[n % CYCLE.length](world, n).catch((error) => violations.push(`delegation ${n}: ${error.message}`));
      if ((n + 1) % SAY_EVERY === 0) say(`${n + 1} of ${count}, MiB ${JSON.stringify(await readMemoryMib(stack))}`);
    }
  };
  const sampleAfter = async (upTo) => {
    await Promise.all(Array.from({ length: AT_ONCE }, () => worker(upTo)));
    violations.push(...(await lastingLeftovers(stack)).map((left) => `left after ${begun} delegations: ${left}`));
    await sleep(REST_MS, undefined, { signal }).catch(() => {});
    return sample(stack, begun);
  };

  // Code is compiled and caches are filled during the first fifth.
  const first = await sampleAfter(Math.max(CYCLE.length, Math.floor(count / 5)));
  const last = await sampleAfter(count);
  const logged = stack.logLines().filter(({ type }) => type === "delegation").length;
  if (logged !== begun) violations.push(`the log has ${logged} lines for ${begun} delegations`);
  if (signal.aborted) violations.push(`interrupted after ${begun} delegations`);
  return { first, last, violations: [...violations, ...findLeaks(first, last)] };
}

export async function runSoak(options) {
  const since = performance.now();
  const upstream = await startUpstream({ turns: [{ text: "Done." }] });
  const stack = await startStack({ config: { models: { model: remoteModel(upstream) } } });
  try {
    const outcome = await soak(stack, options);
    return { count: options.count, seconds: Math.round((performance.now() - since) / 1000), ...outcome };
  } finally {
    await Promise.all([stack.close(), upstream.close()]);
    for (const { Name } of await listVolumes(stack)) await docker.getVolume(Name).remove();
  }
}
