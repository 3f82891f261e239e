import { copyFileSync, renameSync } from "node:fs";
import { expect, test } from "vitest";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { ask, deferred, setUp, until } from "./harness.js";

const id = "batch-0123456789ab";
const models = (_, remote) => ({
  priced: { ...remote, price: { input: 1, output: 10, cache_read: 1, cache_write: 1 } },
});
const greedy = ({ body }) => ({ text: "ok", usage: { input_tokens: 100, output_tokens: body.max_tokens } });

async function spend({ open, api }, batch, max_tokens) {
  const run = await open({ batches: [batch] });
  const { status } = await run.post(ask({ max_tokens }));
  const meter = await run.close();
  await api("forget_invocation", { invocation: run.ref.invocation });
  return { status, ...meter };
}

const checker =
  ({ api }, batch) =>
  (prompt_tokens, model = "remote") =>
    api("check_batch", { batch, model, prompt_tokens });

test.each([
  ["batch_token_budget", 20_000, "total_tokens"],
  ["batch_max_cost_usd", 0.1, "cost_usd"],
])("%s holds over parallel requests of many tasks, and their refusals name it", async (key, most, field) => {
  const { open, upstream } = await setUp({ handler: greedy, models });
  const runs = await Promise.all(
    Array.from({ length: 6 }, () => open({ model: "priced", batches: [{ id, [key]: most }] })),
  );
  const askUntilRefused = async (run) => {
    while ((await run.post(ask({ max_tokens: 700 }))).status === 200);
  };
  await Promise.all([...runs, ...runs].map(askUntilRefused));
  const meters = await Promise.all(runs.map((run) => run.meter()));
  const total = meters.map(({ usage }) => usage).reduce(addUsage, NO_USAGE);
  expect(total[field]).toBeLessThanOrEqual(most);
  expect(total[field]).toBeGreaterThan(most * 0.95);
  expect(total.total_tokens).toBe(upstream.reportedUsage().total_tokens);
  const problem = { kind: "budget_exhausted", message: expect.stringContaining(`a higher ${key}`) };
  expect(meters).toMatchObject(Array(6).fill({ problem }));
  const other = await open({ model: "priced", batches: [{ id: "batch-ba9876543210", [key]: most }] });
  expect((await other.post(ask())).status).toBe(200);
});

test("a request waits for another task's reservation, and goes on at once when the ceiling is raised", async () => {
  const { promise: held, resolve: release } = deferred();
  const { open, upstream, api } = await setUp({ handler: () => held });
  const runs = await Promise.all(
    Array.from({ length: 4 }, () => open({ batches: [{ id, batch_token_budget: 5000 }] })),
  );
  const replies = Promise.all(runs.map((run) => run.post(ask({ max_tokens: 3000 }))));
  for (const run of runs) await until(async () => expect((await run.meter()).in_flight).toBe(1));
  await until(() => expect(upstream.requests).toHaveLength(1));
  await api("limit_batch", { batch: { id, batch_token_budget: 8000 } });
  await until(() => expect(upstream.requests).toHaveLength(2));
  release({ text: "ok" });
  expect((await replies).map(({ status }) => status)).toEqual(Array(4).fill(200));
  expect(upstream.requests.map(({ body }) => body.max_tokens)).toEqual(Array(4).fill(3000));
});

test("spending outlives its tasks and restarts, and counts against a ceiling that comes later or is raised", async () => {
  const gateway = await setUp({ handler: greedy });
  await spend(gateway, { id }, 3000);
  await gateway.restart();
  const [low, high] = [5000, 9000].map((batch_token_budget) => ({ id, batch_token_budget }));
  await checker(gateway, low)(1000);
  await expect(checker(gateway, low)(3000)).rejects.toThrow("3,100 are used");

  const run = await gateway.open({ batches: [low] });
  expect((await run.post(ask({ messages: [{ role: "user", content: "word ".repeat(2000) }] }))).status).toBe(402);
  await gateway.restart();
  const message = expect.stringMatching(/has reached its ceiling.*batch_token_budget/);
  await expect(checker(gateway, low)(0)).rejects.toMatchObject({ code: "budget_exhausted", message });

  await checker(gateway, high)(0);
  expect((await spend(gateway, high, 3000)).usage.output_tokens).toBe(3000);
  await expect(checker(gateway, high)(3000)).rejects.toThrow("6,200 are used");
  await gateway.api("forget_batch", { id });
  expect(await gateway.api("list_batches", {})).toEqual({ batches: [] });
});

test("an open run keeps to the latest ceiling after a restart, and a reply that it cuts says so", async () => {
  const handler = (request) => ({ ...greedy(request), stop: "length" });
  const { open, api, restart } = await setUp({ handler });
  const run = await open({ batches: [{ id, batch_token_budget: 50_000 }] });
  await api("limit_batch", { batch: { id, batch_token_budget: 2000 } });
  await restart();
  await run.post(ask({ max_tokens: 3000 }));
  const meter = await run.meter();
  expect(meter.usage.total_tokens).toBeLessThanOrEqual(2000);
  expect(meter.last_reply).toBe("batch_token_budget");
});

test("a crash charges what was in flight in full, and one while a task is forgotten counts it once", async () => {
  const { promise: held, resolve: release } = deferred();
  const gateway = await setUp({ handler: () => held });
  const batch = { id, batch_token_budget: 5000 };
  const run = await gateway.open({ batches: [batch] });
  const reply = run.post(ask({ max_tokens: 3000 }));
  await until(() => expect(gateway.upstream.requests).toHaveLength(1));
  copyFileSync(run.journal, `${run.journal}.kept`);
  release({ text: "ok" });
  await reply;
  const forget = () => gateway.api("forget_invocation", { invocation: run.ref.invocation });
  await forget();
  renameSync(`${run.journal}.kept`, run.journal);
  for (const _ of [1, 2]) {
    await gateway.restart();
    await checker(gateway, batch)(1000);
    await expect(checker(gateway, batch)(2000)).rejects.toThrow(/3,\d\d\d are used/);
    await forget();
  }
});

test("what an upstream counts past the ceiling is reported apart", async () => {
  const gateway = await setUp({ handler: { usage: { input_tokens: 100, output_tokens: 9000 } } });
  expect(await spend(gateway, { id, batch_token_budget: 2000 }, 100)).toMatchObject({
    usage: { total_tokens: 2000 },
    problem: { kind: "budget_exhausted", message: expect.stringMatching(/7,100 tokens past.*batch_token_budget/) },
  });
});

test("a run on a remote model with no price cannot open under a cost ceiling", async () => {
  const { open } = await setUp();
  await expect(open({ batches: [{ id, batch_max_cost_usd: 1 }] })).rejects.toThrow("batch_max_cost_usd needs a price");
});

test("an invocation that a second batch takes over counts in both, and only the tighter one is reached", async () => {
  const gateway = await setUp({ handler: greedy });
  const [first, second] = [
    { id, batch_token_budget: 50_000 },
    { id: "batch-ba9876543210", batch_token_budget: 5000 },
  ];
  const run = await gateway.open({ batches: [first] });
  await run.post(ask({ max_tokens: 3000 }));
  for (const _ of [1, 2]) await gateway.api("limit_batch", { batch: second, invocations: [run.ref.invocation] });
  await gateway.restart();
  await expect(checker(gateway, second)(3000)).rejects.toThrow("3,100 are used");
  while ((await run.post(ask({ max_tokens: 3000 }))).status === 200);
  const used = (await run.close()).usage.total_tokens;
  expect(used).toBeLessThanOrEqual(5000);
  await gateway.api("forget_invocation", { invocation: run.ref.invocation });
  await gateway.restart();
  await checker(gateway, first)(0);
  for (const batch of [first, second])
    await expect(checker(gateway, batch)(49_000)).rejects.toThrow(`${used.toLocaleString("en-US")} are used`);
});
