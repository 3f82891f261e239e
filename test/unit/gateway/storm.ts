import fc from "fast-check";
import { ask } from "./harness.js";

const plan = fc.record({
  fate: fc.constantFrom("ok", "ok", "abort", "cut"),
  stream: fc.boolean(),
  size: fc.nat(500),
  max_tokens: fc.integer({ min: 1, max: 3000 }),
});
export const plans = fc.array(plan, { minLength: 64, maxLength: 64 });

/** Parallel requests with planned fates. The upstream takes `handler`, which answers with `reply` or breaks off. */
export function createStorm(reply) {
  const leaving = new Map();
  const handler = (request) => {
    const { user_id: id } = request.body.metadata;
    if (id.startsWith("abort")) leaving.get(id).abort();
    return { ...reply(request), cut: id.startsWith("cut"), hang: id.startsWith("abort") };
  };

  /** Sends them all over two runs, with a restart in their midst, and then all again. */
  async function send(requests, runs, restart) {
    const sendAll = () =>
      requests.map(({ fate, size, ...fields }, index) => {
        const user_id = `${fate}${index}`;
        leaving.set(user_id, new AbortController());
        const body = ask({ ...fields, system: "é".repeat(size), metadata: { user_id } });
        return runs[index % 2].post(body, { signal: leaving.get(user_id).signal }).catch(() => {});
      });
    const early = sendAll();
    await Promise.race(early);
    await restart();
    await Promise.all(early);
    await Promise.all(sendAll());
  }
  return { handler, send };
}
