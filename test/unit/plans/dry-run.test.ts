import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { maxBatchSpending } from "../../../dist/server/plans/highest-cost.js";
import { startMemoryStack, upstreamModel } from "../../support/memory-stack.js";
import { startUpstream } from "../../support/upstream.js";

const upstream = await startUpstream({ handler: () => ({ text: "Done." }) });
const long_context = { above: 100_000, input: 20, output: 100 };
const models = {
  unpriced: upstreamModel(upstream),
  small: upstreamModel(upstream, { price: { input: 1, output: 10 }, token_budget: 1_000_000 }),
  large: upstreamModel(upstream, { price: { input: 10, output: 50, long_context }, token_budget: 500_000 }),
};
const stack = await startMemoryStack({ config: { models, limits: { prompt: "16KiB" } } });
afterAll(() => Promise.all([stack.close(), upstream.close()]));

const batchOf = (tasks, options = {}) => ({
  agent: "shell",
  model: "small",
  repo_path: stack.repo(),
  tasks,
  ...options,
});
const dryRun = async (batch) => (await stack.call("delegate_batch", { ...batch, dry_run: true })).dry_run;
const column = ({ order }, key) => Object.fromEntries(order.map((row) => [row.label, row[key]]));

test("a dry run gives the order and each task's bound, and starts and stores nothing", async () => {
  const batch = batchOf([
    { label: "last", task: "x", needs: ["tries", "escalates"], max_cost_usd: 2 },
    { label: "tries", task: "x", needs: ["first"], attempts: 3 },
    { label: "escalates", task: "x", needs: ["first"], escalate: ["large"] },
    { label: "first", task: "x", model: "unpriced", token_budget: 1000 },
  ]);
  const result = await stack.call("delegate_batch", { ...batch, dry_run: true });
  expect(result).toMatchObject({ condition_met: true, tasks: [], totals: { tasks: 4, started_now: 0 } });
  expect(result.dry_run).toMatchObject({
    steps: 3,
    actions: { start: 4 },
    max_tokens: 2_501_000,
    max_cost_usd: 62,
    unpriced_models: ["unpriced"],
    limited_by: [],
    order: [
      { index: 3, step: 1, max_tokens: 1000, max_cost_usd: 0, unpriced: true },
      // Attempts share one budget.
      { index: 1, step: 2, max_tokens: 1_000_000, max_cost_usd: 10 },
      // The smaller budget, at the price of a long prompt on the larger model.
      { index: 2, step: 2, max_tokens: 500_000, max_cost_usd: 50, models: ["small", "large"] },
      { index: 0, step: 3, max_cost_usd: 2 },
    ],
  });
  expect((await stack.call("list_delegations")).delegations).toEqual([]);
  expect([result.batch_id, stack.logLines(), readdirSync(join(stack.dataDir, "invocations"))]).toEqual([
    undefined,
    [],
    [],
  ]);
});

test("under a ceiling of tokens, the cost is that of spending them on the dearest tasks", () => {
  const tasks = [
    { tokens: 1000, usdPerToken: 0.01 },
    { tokens: 1000, usdPerToken: 0.1, usd: 20 },
    { tokens: 1000, usdPerToken: 0 },
  ];
  expect(maxBatchSpending(tasks)).toEqual({ max_tokens: 3000, max_cost_usd: 30, limited_by: [] });
  expect(maxBatchSpending(tasks, { tokens: 500, usd: 40 })).toEqual({
    max_tokens: 500,
    max_cost_usd: 23,
    limited_by: ["batch_token_budget"],
  });
  expect(maxBatchSpending(tasks, { usd: 5 })).toEqual({
    max_tokens: 3000,
    max_cost_usd: 5,
    limited_by: ["batch_max_cost_usd"],
  });
});

test("tasks that already ran count only with what they could still spend", async () => {
  const writes = (name) =>
    stack.agent(async ({ callGateway, write }) => {
      await callGateway();
      write(name, "1\n");
    });
  const batch = batchOf(
    [
      { label: "a", task: writes("a") },
      { label: "b", task: writes("b"), needs: ["a"] },
      { label: "bad", task: stack.agent(() => 3) },
      { label: "after", task: writes("c"), needs: ["bad"] },
    ],
    { checks: stack.command(() => 0), repair: 1 },
  );
  const ran = await stack.call("delegate_batch", batch);
  expect(await dryRun(batch)).toMatchObject({ actions: { keep: 4 }, max_tokens: 0, max_cost_usd: 0 });

  const longer = await dryRun({ ...batch, tasks: [...batch.tasks, { label: "new", task: "x", needs: ["bad"] }] });
  expect([column(longer, "action").new, longer.max_tokens]).toEqual(["blocked", 0]);

  const retried = await dryRun({ ...batch, retry_failed: true, batch_token_budget: 5000 });
  expect(column(retried, "action")).toEqual({ a: "keep", b: "keep", bad: "retry", after: "retry" });
  expect(ran.totals.tokens).toBeGreaterThan(0);
  expect(retried).toMatchObject({ max_tokens: 5000 - ran.totals.tokens, limited_by: ["batch_token_budget"] });

  // An integration may send a task back to its agent.
  const left = 1_000_000 - ran.tasks[0].tokens;
  expect(column(await dryRun({ ...batch, integrate: true }), "max_tokens")).toEqual({
    a: left,
    b: left,
    bad: 0,
    after: 0,
  });

  const { handle } = ran.tasks[0];
  await stack.call("dispatch_continue", { handle, prompt: writes("more") });
  await stack.call("dispatch_wait", { handle });
  expect((await dryRun(batch)).order.find(({ label }) => label === "b")).toMatchObject({
    action: "update",
    max_tokens: 1_000_000,
  });
});

test("a ceiling that an earlier call set still counts", async () => {
  const batch = batchOf([{ task: stack.agent(() => 3) }]);
  await stack.call("delegate_batch", { ...batch, batch_max_cost_usd: 4 });
  expect(await dryRun({ ...batch, retry_failed: true })).toMatchObject({
    max_cost_usd: 4,
    limited_by: ["batch_max_cost_usd"],
  });
});

const cli = (text, ...flags) =>
  stack.cli(["batch", "-", "--agent", "shell", "--repo", stack.repo(), ...flags], { stdin: text });

test("the command prints the order, and does not pass off an unpriced model as free", async () => {
  const text =
    "model: small\ntasks:\n  - { label: 2, needs: 1, task: b, model: unpriced }\n  - { label: 1, task: a }\n";
  const { code, stdout } = await cli(text, "--dry-run", "--token-budget", "1001");
  expect(code).toBe(0);
  expect(stdout).toContain(`STEP  TASK  NEEDS  ACTION  MODELS    MAX TOKENS  MAX COST
1     1            start   small     1,001       $0.02
2     2     1      start   unpriced  1,001       unpriced

2 tasks in 2 steps: 2 to start.
It can spend at most 2,002 tokens. The cost is not known, since the config has no price for unpriced. The other models can cost at most $0.02.`);
});

const PLAN =
  "tasks:\n  - label: schema\n    task: a\n    needs: NEEDS\n  - label: api\n    task: b\n    needs:\n      - docs\n      - NAME\n  - { label: docs, task: c }\n";

test.each([
  ["docs", "shcema", /^stdin:9: tasks\.1\.needs\.1 is refused: .*"shcema".*the nearest is "schema"\.$/],
  ["api", "schema", /^stdin:4: tasks\.0\.needs is refused: needs form a cycle \("schema" -> "api" -> "schema"\)/],
])("a wrong need is refused with its line (%s, %s)", async (needs, name, message) => {
  const { code, stderr } = await cli(PLAN.replace("NEEDS", needs).replace("NAME", name), "--dry-run");
  expect([code, stderr.trim()]).toEqual([64, expect.stringMatching(message)]);
});

test("a dry run refuses a ceiling in dollars for a model without a price, as the real one would", async () => {
  const { stderr } = await cli("tasks: [a]\nmodel: unpriced\nbatch_max_cost_usd: 1\n", "--dry-run");
  expect(stderr).toMatch(/^stdin:3: batch_max_cost_usd is refused: .*unpriced has none/);
});

test("a thousand long tasks pass a low limit on prompts, and their dry run fits a planner", async () => {
  const tasks = Array.from({ length: 1000 }, (_, n) => ({
    label: `t${n}`,
    task: "x".repeat(2000),
    needs: n ? [`t${n - 1}`] : [],
  }));
  const result = await stack.call("delegate_batch", batchOf(tasks, { dry_run: true }));
  expect(result).toMatchObject({ truncated: true, dry_run: { steps: 1000, max_tokens: 1e9, max_cost_usd: 10_000 } });
  expect(JSON.stringify(result).length).toBeLessThanOrEqual(45_000);
});
