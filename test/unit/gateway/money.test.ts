import { copyFileSync, readdirSync, renameSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { ask, deferred, setUp, until } from "./harness.js";
import { createStorm, plans } from "./storm.js";

const price = { input: 3, output: 15 };
const withModels = (settings) => (_upstream, remote) =>
  Object.fromEntries(Object.entries(settings).map(([name, fields]) => [name, { ...remote, ...fields }]));

/** The dearest reply there can be: a cache write per byte, and all the output that is allowed. */
const greedy = ({ body }) => ({
  text: "ok",
  usage: { cache_write_tokens: Buffer.byteLength(JSON.stringify(body)), output_tokens: body.max_tokens },
});

test("each kind of token has its price, and one that is not given errs high", async () => {
  const usage = { input_tokens: 100, cache_read_tokens: 1000, cache_write_tokens: 10, output_tokens: 50 };
  const exact = { price: { ...price, cache_read: 0.3, cache_write: 3.75 } };
  const { open } = await setUp({ handler: { usage }, models: withModels({ exact, rough: { price } }) });
  for (const [model, cost_usd] of Object.entries({ exact: 0.0013875, rough: 0.00411, remote: undefined })) {
    const run = await open({ model });
    await run.post(ask());
    expect([(await run.meter()).usage.cost_usd, run.lines()[0].cost_usd]).toEqual([cost_usd, cost_usd]);
  }
});

test("max_cost_usd lowers the limit, then refuses, and needs a price unless the model is local", async () => {
  const { open, upstream, file } = await setUp({ handler: greedy, models: withModels({ dear: { price } }) });
  const run = await open({ model: "dear", max_cost_usd: 0.05 });
  await run.post(ask({ max_tokens: 32_000 }));
  expect(upstream.requests[0].body.max_tokens).toBeLessThan(0.05 / 15e-6);
  expect(await run.post(ask({ system: "x".repeat(500) }))).toMatchObject({ status: 402 });
  const message = expect.stringMatching(/\$0\.05 .*max_cost_usd/);
  expect((await run.meter()).problem).toEqual({ kind: "budget_exhausted", message });

  await expect(open({ max_cost_usd: 1 })).rejects.toThrow("max_cost_usd needs a price");
  file("turns.yaml", "turns: []");
  const local = await open({ model: "scripted", max_cost_usd: 0.05, invocation: run.ref.invocation });
  expect((await local.post(ask())).status).toBe(200);
});

test("64 parallel requests on two models, with aborts and a restart, stay under tokens, dollars and caps", async () => {
  const { handler, send } = createStorm(greedy);
  const samples = fc.sample(plans, { seed: 11, numRuns: 3 });
  const cases = [
    { grant: { max_cost_usd: 0.25 }, field: "cost_usd", most: 0.25, kind: "budget_exhausted" },
    { limits: { daily_cap: { tokens: 30_000 } }, field: "total_tokens", most: 30_000, kind: "daily_cap" },
    { cap: { cost_usd: 0.25 }, field: "cost_usd", most: 0.25, kind: "daily_cap" },
  ];
  for (const [at, { grant, limits, cap, field, most, kind }] of cases.entries()) {
    const models = withModels({ dear: { price, daily_cap: cap }, cheap: { price: { input: 0.0375, output: 4.4 } } });
    const { open, restart } = await setUp({ handler, models, limits });
    const first = await open({ model: "dear", ...grant });
    const shared = grant && { ...grant, invocation: first.ref.invocation };
    const runs = [first, await open({ model: cap ? "dear" : "cheap", ...shared })];
    await send(samples[at], runs, restart);
    const meters = [await runs[0].close(), await runs[1].close()];
    const total = addUsage(meters[0].usage, meters[1].usage);
    const lines = (shared ? [first] : runs).flatMap((run) => run.lines());
    expect(total[field]).toBeLessThanOrEqual(most);
    expect(total[field]).toBeGreaterThan(most * 0.9);
    expect(lines.reduce(addUsage, NO_USAGE)).toEqual(total);
    expect(lines.filter(({ overrun }) => overrun)).toEqual([]);
    expect(meters[0].problem.kind).toBe(kind);
  }
});

describe("a daily cap", () => {
  const models = withModels({ capped: { daily_cap: { tokens: 5000 } } });
  function setClock(time) {
    vi.useFakeTimers({ toFake: ["Date"], now: Date.parse(time) });
    onTestFinished(() => vi.useRealTimers());
  }

  test("outlives its tasks and a restart, refuses the next start, and resets at midnight UTC", async () => {
    setClock("2030-03-01T22:00:00Z");
    const { open, api, restart, layout } = await setUp({ handler: greedy, models });
    const check = (model, prompt_tokens) => api("check_model", { model, user: "owner", prompt_tokens });
    const spend = async (max_tokens) => {
      const run = await open({ model: "capped" });
      const { status } = await run.post(ask({ max_tokens }));
      const meter = await run.close();
      await api("forget_invocation", { invocation: run.ref.invocation });
      return { status, ...meter };
    };
    await spend(3000);
    await restart();
    await check("capped", 1000);
    await expect(check("capped", 3000)).rejects.toMatchObject({ code: "daily_cap" });
    expect((await spend(3000)).usage.output_tokens).toBeLessThan(2000);
    await restart();

    const message = expect.stringMatching(/5,000 tokens for model capped.*resets at 2030-03-02T00:00:00Z/);
    expect(await spend(100)).toMatchObject({ status: 402, problem: { kind: "daily_cap", message } });
    await expect(check("capped")).rejects.toMatchObject({ code: "daily_cap", message });
    await check("remote");

    setClock("2030-03-02T00:00:00Z");
    await check("capped");
    expect((await spend(3000)).usage.output_tokens).toBe(3000);
    expect(readdirSync(layout.privateDir("gateway")).filter((name) => name.startsWith("day-"))).toHaveLength(1);
  });

  test("counts a task once, although a crash came between the two steps of forgetting it", async () => {
    setClock("2030-03-01T12:00:00Z");
    const { open, api, restart } = await setUp({ handler: greedy, models });
    const run = await open({ model: "capped" });
    await run.post(ask({ max_tokens: 3000 }));
    const forget = () => api("forget_invocation", { invocation: run.ref.invocation });
    const check = (prompt_tokens) => api("check_model", { model: "capped", user: "owner", prompt_tokens });
    copyFileSync(run.journal, `${run.journal}.kept`);
    await forget();
    renameSync(`${run.journal}.kept`, run.journal);
    for (const _ of [1, 2]) {
      await restart();
      await check(1000);
      await expect(check(3000)).rejects.toThrow("daily cap");
      await forget();
    }
  });

  test("makes eight tasks take turns when it has room for one", async () => {
    const { promise: held, resolve: release } = deferred();
    const { open, upstream } = await setUp({ handler: () => held, models });
    const runs = await Promise.all(Array.from({ length: 8 }, () => open({ model: "capped" })));
    const replies = Promise.all(runs.map((run) => run.post(ask({ max_tokens: 3000 }))));
    for (const run of runs) await until(async () => expect((await run.meter()).in_flight).toBe(1));
    await until(() => expect(upstream.requests).toHaveLength(1));
    release({ text: "ok" });
    expect((await replies).map(({ status }) => status)).toEqual(Array(8).fill(200));
    expect(upstream.requests.map(({ body }) => body.max_tokens)).toEqual(Array(8).fill(3000));
  });
});

test("what an upstream counts past the budget is reported apart, and the daily cap gets all of it", async () => {
  const handler = { usage: { input_tokens: 100, output_tokens: 9000 } };
  const models = withModels({ dear: { price, daily_cap: { tokens: 9200 } } });
  const { open, restart, api } = await setUp({ handler, models });
  const run = await open({ model: "dear", token_budget: 2000, max_cost_usd: 0.1 });
  await run.post(ask());
  await restart();
  expect(await run.meter()).toMatchObject({
    usage: { total_tokens: 2000, output_tokens: 1900, cost_usd: 0.1, estimated: true },
    problem: { kind: "budget_exhausted", message: expect.stringContaining("7,100 tokens past the budget") },
  });
  expect(run.lines()[0].overrun).toEqual({ tokens: 7100, cost_usd: 0.0353 });
  await expect(api("check_model", { model: "dear", user: "owner" })).rejects.toThrow("9,100 are used");
});
