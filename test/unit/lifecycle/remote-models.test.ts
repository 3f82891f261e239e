import { afterAll, expect, test } from "vitest";
import { startMemoryStack, upstreamModel } from "../../support/memory-stack.js";
import { startUpstream } from "../../support/upstream.js";

const price = { input: 1, output: 10, cache_read: 1, cache_write: 1 };
const question = (max_tokens) => ({ max_tokens, messages: [{ role: "user", content: "Hello" }] });

const upstream = await startUpstream({
  handler: ({ body }) => ({ text: "pong", usage: { input_tokens: 300, output_tokens: body.max_tokens } }),
});
const held = [];
/** Answers nothing until three requests are under way. */
const crowded = await startUpstream({
  async handler() {
    if (crowded.requests.length < 3) await new Promise((resolve) => held.push(resolve));
    else for (const resolve of held.splice(0)) resolve();
    return { text: "ok", usage: { input_tokens: 100, output_tokens: 100 } };
  },
});
const models = {
  plain: upstreamModel(upstream),
  priced: upstreamModel(upstream, { price }),
  capped: upstreamModel(upstream, { daily_cap: { tokens: 2000 } }),
  keyless: upstreamModel(upstream, { api_key_env: "UNSET_TEST_KEY" }),
  crowded: upstreamModel(crowded),
};
const stack = await startMemoryStack({ config: { models } });
afterAll(() => Promise.all([stack.close(), upstream.close(), crowded.close()]));
const repo = stack.repo();

async function askUntilRefused({ callGateway }, maxTokens = 1000) {
  while ((await callGateway(question(maxTokens))).status === 200);
}

test("the upstream sees only the pinned model and client-side tools", async () => {
  const tools = [
    { type: "web_search_20250305", name: "web_search" },
    { name: "mine", input_schema: { type: "object" } },
  ];
  const body = { ...question(50), model: "dearer", tools, mcp_servers: [{}] };
  const agent = async ({ callGateway, print }) => print((await callGateway(body)).body);
  const result = await stack.shell(repo, agent, { model: "plain" });
  expect(result.untrusted.report).toContain("pong");
  expect(result).toMatchObject({ state: "completed", usage: { requests: 1 }, warnings: [{ code: "no_changes" }] });
  expect(result).not.toHaveProperty("branch");
  const sent = upstream.requests.at(-1).body;
  expect(sent).toMatchObject({ model: "pinned-model", tools: [{ name: "mine" }] });
  expect(sent).not.toHaveProperty("mcp_servers");
});

test("a task whose model has no key ends as backend_unavailable", async () => {
  const kind = "backend_unavailable";
  const result = await stack.shell(repo, () => {}, { model: "keyless" });
  expect(result).toMatchObject({
    state: "failed",
    kind,
    error: expect.stringContaining("UNSET_TEST_KEY"),
    termination_confirmed: true,
  });
  expect(stack.linesOf(result)).toMatchObject([{ kind }]);
  const { cause, next, timeline } = await stack.call("explain_task", { invocation_id: result.invocation_id });
  expect(`${cause} ${next}`).toContain("UNSET_TEST_KEY");
  expect(timeline[1]).toMatchObject({ state: "failed", kind });
});

test("max_cost_usd ends a task, and a follow-up inherits it or sets its own", async () => {
  const first = await stack.shell(repo, askUntilRefused, { model: "priced", max_cost_usd: 0.025 });
  const follow = async (options) => {
    const request = { handle: first.handle, prompt: stack.agent(askUntilRefused), ...options };
    const { invocation_id } = await stack.call("dispatch_continue", request);
    return stack.call("dispatch_wait", { invocation_id });
  };
  const results = [first, await follow({}), await follow({ max_cost_usd: 0.005 })];
  for (const [at, most] of [0.025, 0.025, 0.005].entries()) {
    expect(results[at]).toMatchObject({ kind: "budget_exhausted", error: expect.stringContaining("max_cost_usd") });
    expect(results[at].usage.cost_usd).toBeLessThanOrEqual(most);
    expect(results[at].usage.cost_usd).toBeGreaterThan(most - 0.001);
  }
  expect((await stack.call("list_models")).models.priced.price).toEqual(price);
});

test("a daily cap ends one task, and the next before it has a sandbox", async () => {
  const refusal = { state: "failed", kind: "daily_cap", error: expect.stringMatching(/resets at .*T00:00:00Z/) };
  expect(await stack.shell(repo, askUntilRefused, { model: "capped" })).toMatchObject({ ...refusal, exit_code: 0 });
  const next = await stack.call("delegate_task", { task: "Go.", repo_path: repo, model: "capped" });
  expect(next).toMatchObject({ ...refusal, timings: { prepare_seconds: 0, run_seconds: 0 } });
});

test("parallel attempts spend one budget", async () => {
  const agent = (sandbox) => {
    sandbox.write("tried", "1\n");
    return askUntilRefused(sandbox, 100);
  };
  const result = await stack.shell(repo, agent, {
    model: "crowded",
    attempts: 3,
    token_budget: 4000,
    escalate: ["plain"],
  });
  expect(result).toMatchObject({
    kind: "budget_exhausted",
    usage: { total_tokens: crowded.reportedUsage().total_tokens },
  });
  expect(result.runs.map(({ kind }) => kind)).toEqual(Array(3).fill("budget_exhausted"));
  expect(result.usage.total_tokens).toBeGreaterThan(3000);
  expect(result.usage.total_tokens).toBeLessThanOrEqual(4000);
});
