import fc from "fast-check";
import { expect, test } from "vitest";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { decideReservation, SpendingTally } from "../../../src/gateway/budget/limits.js";
import { TOKEN_COUNTING_RATES } from "../../../src/gateway/budget/tokens-and-cost.js";
import { ask, setUp, until } from "./harness.js";
import { createStorm, plans } from "./storm.js";

/** The dearest model there can be: a token per byte, and all the output that it is allowed. */
const greedy = ({ body }) => ({
  text: "ok",
  usage: { input_tokens: Buffer.byteLength(JSON.stringify(body)), output_tokens: body.max_tokens },
});

test("no order of reservations and charges exceeds the budget, and nothing waits with nothing in flight", () => {
  const claim = fc.record({ input: fc.nat(3000), output: fc.integer({ min: 1, max: 5000 }) });
  const settlement = fc.record({ pick: fc.nat(), percent: fc.nat(100) });
  const steps = fc.array(fc.oneof(claim, settlement), { maxLength: 80, size: "max" });
  const property = fc.property(fc.nat(30_000), steps, (budget, actions) => {
    const tally = new SpendingTally();
    const amount = ({ input, output }, percent = 100) => ({
      tokens: Math.floor(((input + output) * percent) / 100),
      cost: 0,
    });
    const held = [];
    for (const action of actions) {
      if ("input" in action) {
        const decision = decideReservation([tally.limit("tokens", budget, TOKEN_COUNTING_RATES)], action);
        if (decision.verdict === "wait") expect(held).not.toEqual([]);
        if (decision.verdict !== "grant") continue;
        held.push(decision.claim);
        tally.add("reserved", amount(decision.claim));
      } else if (held.length > 0) {
        const [done] = held.splice(action.pick % held.length, 1);
        tally.add("reserved", amount(done), -1);
        tally.add("spent", amount(done, action.percent));
      }
      expect(tally.spent.tokens + tally.reserved.tokens).toBeLessThanOrEqual(budget);
      expect(tally.reserved.tokens).toBe(held.reduce((sum, { input, output }) => sum + input + output, 0));
    }
  });
  fc.assert(property, { seed: 7, numRuns: 200 });
});

test("parallel requests of two runs, with aborts, cut streams and a restart, stay under one budget", async () => {
  const { handler, send } = createStorm(greedy);
  const { open, restart } = await setUp({ handler });
  const property = fc.asyncProperty(fc.integer({ min: 8000, max: 60_000 }), plans, async (token_budget, requests) => {
    const first = await open({ token_budget });
    const runs = [first, await open({ token_budget, invocation: first.ref.invocation })];
    await send(requests, runs, restart);
    const total = addUsage((await runs[0].close()).usage, (await runs[1].close()).usage);
    expect(total.total_tokens).toBeLessThanOrEqual(token_budget);
    expect(total.total_tokens).toBeGreaterThan(token_budget - 2000);
    expect(first.lines().reduce(addUsage, NO_USAGE)).toEqual(total);
  });
  await fc.assert(property, { seed: 7, numRuns: 4, endOnFailure: true });
});

test("the output limit is lowered to what is left, and then the refusal is final and stays on the meter", async () => {
  const { open, upstream, restart } = await setUp({ handler: greedy });
  const run = await open({ token_budget: 5000 });
  expect((await run.post(ask({ max_tokens: 32_000 }))).status).toBe(200);
  expect(upstream.requests[0].body.max_tokens).toBeLessThan(5000);
  expect(await run.post(ask({ stream: true }))).toMatchObject({
    status: 402,
    headers: { "x-should-retry": "false" },
    json: { error: { type: "billing_error", message: expect.stringContaining("token_budget") } },
  });
  expect(upstream.requests).toHaveLength(1);
  await restart();
  expect((await run.meter()).problem.kind).toBe("budget_exhausted");
});

test("a thinking budget follows a lowered limit, and goes where it cannot", async () => {
  const { open, upstream } = await setUp();
  const body = ask({ max_tokens: 32_000, thinking: { type: "enabled", budget_tokens: 31_999 } });
  for (const token_budget of [50_000, 5000, 1000]) {
    expect((await (await open({ token_budget })).post(body)).status).toBe(200);
  }
  const [ample, lowered, tiny] = upstream.requests.map((request) => request.body);
  expect(ample.thinking).toEqual(body.thinking);
  expect(lowered.thinking.budget_tokens).toBe(lowered.max_tokens - 1);
  expect(tiny.thinking).toBeUndefined();
});

test("requests that do not fit wait for those in flight, and keep their whole limit", async () => {
  let release: (turn: object) => void;
  const held = new Promise((resolve) => {
    release = resolve;
  });
  const { open, upstream } = await setUp({ handler: () => held });
  const run = await open({ token_budget: 10_000 });
  const replies = Promise.all(Array.from({ length: 8 }, () => run.post(ask({ max_tokens: 6000 }))));
  await until(async () => expect([(await run.meter()).in_flight, upstream.requests.length]).toEqual([8, 1]));
  release({ text: "ok" });
  expect((await replies).map(({ status }) => status)).toEqual(Array(8).fill(200));
  expect(upstream.requests.map(({ body }) => body.max_tokens)).toEqual(Array(8).fill(6000));
});

test("a prefix that the model has counted stands at that count, but a changed one does not", async () => {
  const run = await (await setUp()).open({ token_budget: 110_000 });
  const text = "word ".repeat(20_000);
  const marked = { role: "user", content: [{ type: "text", text, cache_control: { type: "ephemeral" } }] };
  const continued = (content) => [{ role: "user", content }, { role: "assistant", content: "ok" }, ...ask().messages];
  expect((await run.post(ask({ messages: [marked] }))).status).toBe(200);
  expect((await run.post(ask({ messages: continued(text) }))).status).toBe(200);
  expect((await run.post(ask({ messages: continued(`${text}!`) }))).status).toBe(402);
  expect((await run.post(ask({ messages: continued(text), system: "New" }))).status).toBe(402);
  expect((await run.post(ask({ messages: continued(text) }))).status).toBe(200);
  expect((await run.meter()).problem.kind).toBe("budget_exhausted");
});

test("a count made with thinking switched off is not trusted for the next request", async () => {
  const { open, upstream } = await setUp();
  const run = await open({ token_budget: 21_000 });
  const body = ask({
    system: "x".repeat(20_000),
    max_tokens: 4000,
    thinking: { type: "enabled", budget_tokens: 2000 },
  });
  expect((await run.post(body)).status).toBe(200);
  expect(upstream.requests[0].body.thinking).toBeUndefined();
  expect((await run.post(body)).status).toBe(402);
});

test("media is reserved by what it can cost, not by its size", async () => {
  const { open } = await setUp({ handler: { usage: { input_tokens: 1600 } } });
  const statusOf = async (token_budget, type, media_type, size) => {
    const content = [{ type, source: { type: "base64", media_type, data: "A".repeat(size) } }];
    return (await (await open({ token_budget })).post(ask({ messages: [{ role: "user", content }] }))).status;
  };
  expect(await statusOf(20_000, "image", "image/png", 1_000_000)).toBe(200);
  expect(await statusOf(2000, "image", "image/png", 100)).toBe(402);
  expect(await statusOf(100_000, "document", "application/pdf", 100)).toBe(402);
  expect(await statusOf(2_000_000, "document", "application/pdf", 100)).toBe(200);
});
