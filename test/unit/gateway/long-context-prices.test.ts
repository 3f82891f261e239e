import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { priceSchema } from "../../../src/config/price.js";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { decideReservation, SpendingTally } from "../../../src/gateway/budget/limits.js";
import {
  highestTokenRates,
  reservationAmountAtRates,
  usageWithCost,
  usdToNanos,
} from "../../../src/gateway/budget/tokens-and-cost.js";
import { ask, setUp, until } from "./harness.js";
import { createStorm, plans } from "./storm.js";

const flat = { input: 2, output: 10, cache_read: 0.2, cache_write: 2 };
const tiered = (above) => ({ ...flat, long_context: { above, input: 4, output: 15 } });
const withModel = (fields) => (_upstream, remote) => ({ dear: { ...remote, ...fields } });

function priceOf(model_name, price) {
  const models = { m: { backend: "anthropic", model_name, price } };
  return parseConfig(JSON.stringify({ data_dir: "/d", repos_root: ["/r"], models }), "/a.yaml", {}).models.m.price;
}

test.each([
  ["a tier that is written out", { price: tiered(272_000) }],
  ["the tier of a known model", { price: flat, model_name: "gpt-5.5" }],
  ["the tier of a deployment's base model", { price: flat, base_model: "gpt-5.5" }],
])("three prompts of 400,000 tokens cost $4.80 by %s", async (_, fields) => {
  const { open, api } = await setUp({ handler: { usage: { input_tokens: 400_000 } }, models: withModel(fields) });
  const run = await open({ model: "dear", token_budget: 10_000_000 });
  for (let sent = 0; sent < 3; sent++) await run.post(ask());
  expect((await run.meter()).usage.cost_usd).toBe(4.8);
  expect(JSON.stringify(await api("examine_model", { model: "dear" }))).toContain(
    "over 272,000 tokens is metered at $4",
  );
});

test("each request has its own tier, which counts cached tokens and not the output", async () => {
  const cases = [
    [{ input_tokens: 1000, output_tokens: 100 }, 0.003],
    [{ input_tokens: 1000, output_tokens: 100 }, 0.003],
    [{ input_tokens: 1001, output_tokens: 100 }, 0.005504],
    [{ input_tokens: 1, cache_read_tokens: 900, cache_write_tokens: 100 }, 0.000764],
  ];
  const usages = cases.map(([usage]) => usage);
  const handler = () => ({ text: "ok", usage: usages.shift() });
  const run = await (await setUp({ handler, models: withModel({ price: tiered(1000) }) })).open({ model: "dear" });
  for (const _ of cases) await run.post(ask());
  expect(run.lines().map(({ cost_usd }) => cost_usd)).toEqual(cases.map(([, cost]) => cost));
  expect((await run.meter()).usage.cost_usd).toBe(0.012268);
});

test.each([
  ["gpt-5.4", { above: 272_000, input: 4, output: 15, cache_read: 0.4, cache_write: 4 }],
  ["openai/gpt-6.1-sol", { above: 272_000 }],
  ["models/gemini-3.1-pro-preview", { above: 200_000, input: 4, output: 15 }],
  ["x-ai/grok-4.20", { above: 199_999, input: 4, output: 20 }],
  ["claude-haiku-5-5", { above: 100_000, input: 10, output: 50, cache_read: 1 }],
])("a flat price for %s gets its maker's tier, unless the config says otherwise", (name, tier) => {
  expect(priceOf(name, flat).long_context).toMatchObject(tier);
  expect(priceOf(name, { ...flat, long_context: false }).long_context).toBe(false);
  expect(priceOf(name, tiered(5)).long_context.above).toBe(5);
  expect(priceOf(name, undefined)).toBeUndefined();
});

test.each(["gpt-5.4-mini", "gpt-5.2", "gpt-oss-120b", "gemini-3-flash", "claude-sonnet-4-6", "grok-3"])(
  "the price of %s stays flat",
  (name) => expect(priceOf(name, flat)).toEqual(flat),
);

test.each([{ input: 4, output: 15 }, { above: 0, input: 4, output: 15 }, { above: 5, input: 4 }, true])(
  "the tier %j is refused",
  (long_context) => expect(() => priceOf("any", { ...flat, long_context })).toThrow(/price\.long_context/),
);

test("whatever the prices, no request within its reservation costs more than was reserved or than is left", () => {
  const usd = fc.nat(5000).map((cents) => cents / 100);
  const prices = { input: usd, output: usd, cache_read: usd, cache_write: usd };
  const long_context = fc.record({ above: fc.integer({ min: 1, max: 3000 }), ...prices });
  const price = fc.record({ ...prices, long_context }).map((written) => priceSchema.parse(written));
  const wanted = fc.record({ input: fc.nat(6000), output: fc.integer({ min: 1, max: 5000 }) });
  const shares = fc.array(fc.nat(100), { minLength: 4, maxLength: 4 });
  const requests = fc.array(fc.tuple(wanted, shares), { maxLength: 20 });
  const property = fc.property(price, fc.nat(1e9), requests, (price, budget, requests) => {
    const tally = new SpendingTally();
    const rates = highestTokenRates(price);
    for (const [wanted, [size, read, written, output]] of requests) {
      const { claim } = decideReservation([tally.limit("cost", budget, rates)], wanted);
      if (!claim) continue;
      const part = (whole, percent) => Math.floor((whole * percent) / 100);
      const prompt = part(claim.input, size);
      const cache_read_tokens = part(prompt, read);
      const cache_write_tokens = part(prompt - cache_read_tokens, written);
      const input_tokens = prompt - cache_read_tokens - cache_write_tokens;
      const used = { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens: part(claim.output, output) };
      const cost = usdToNanos(usageWithCost({ ...NO_USAGE, ...used }, price).cost_usd);
      expect(cost).toBeLessThanOrEqual(reservationAmountAtRates(claim, rates));
      tally.add("spent", { tokens: 0, cost });
      expect(tally.spent.cost).toBeLessThanOrEqual(budget);
    }
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

/** A token per byte, and all the output that is allowed. */
const greedy = ({ body }) => ({
  text: "ok",
  usage: { input_tokens: Buffer.byteLength(JSON.stringify(body)), output_tokens: body.max_tokens },
});

test.each([
  ["max_cost_usd", { max_cost_usd: 0.25 }, undefined],
  ["a daily cap", {}, { cost_usd: 0.25 }],
])(
  "parallel requests on both sides of the threshold, with aborts and a restart, stay under %s",
  async (_, grant, cap) => {
    const { handler, send } = createStorm(greedy);
    const { open, restart } = await setUp({ handler, models: withModel({ price: tiered(600), daily_cap: cap }) });
    const first = await open({ model: "dear", ...grant });
    const runs = [first, await open({ model: "dear", ...grant, invocation: first.ref.invocation })];
    await send(fc.sample(plans, { seed: 11, numRuns: 1 })[0], runs, restart);
    const total = addUsage((await runs[0].close()).usage, (await runs[1].close()).usage);
    expect(total.cost_usd).toBeLessThanOrEqual(0.25);
    expect(total.cost_usd).toBeGreaterThan(0.24);
    expect(first.lines().filter(({ overrun }) => overrun)).toEqual([]);
  },
);

test("the journal holds the long-context rates, at which a request is charged after a crash", async () => {
  const { open, upstream } = await setUp({ handler: { hang: true }, models: withModel({ price: tiered(1000) }) });
  const run = await open({ model: "dear" });
  run.post(ask({ system: "x".repeat(2000) })).catch(() => {});
  await until(() => expect(upstream.requests).toHaveLength(1));
  const reservation = JSON.parse(readFileSync(run.journal, "utf8").trim().split("\n").at(-1));
  expect(reservation.rates).toEqual({ input: 4_000_000, output: 15_000_000 });
});

test("a long prompt is taken at the model's own count, and is refused at the long-context price without one", async () => {
  const price = { input: 1, output: 1, cache_write: 1, long_context: { above: 50_000, input: 1000, output: 1 } };
  const { open } = await setUp({ models: withModel({ price }) });
  const turn = (role) => ({ role, content: "word ".repeat(4000) });
  const messages = [turn("user")];
  const run = await open({ model: "dear", max_cost_usd: 10 });
  expect((await run.post(ask({ messages }))).status).toBe(200);
  messages.push(turn("assistant"), turn("user"));
  expect((await run.post(ask({ messages }))).status).toBe(200);

  const fresh = await open({ model: "dear", max_cost_usd: 10 });
  expect((await fresh.post(ask({ messages }))).status).toBe(402);
  expect((await fresh.meter()).problem.message).toContain("at the long-context price");
});
