import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { remoteModel, startStack } from "../support/stack.js";
import { startUpstream } from "../support/upstream.js";

const BODY = JSON.stringify({ max_tokens: 1000, messages: [{ role: "user", content: "Hello" }] });
const SPEND = `while curl -fs "$AGENTBOX_BASE_URL/v1/messages" -H "x-api-key: $AGENTBOX_TOKEN" -d '${BODY}'; do :; done`;
const price = { input: 1, output: 10, cache_read: 1, cache_write: 1 };

let stack;
let upstream;
let repo;

beforeAll(async () => {
  upstream = await startUpstream({
    handler: ({ body }) => ({ text: "Done.", usage: { input_tokens: 300, output_tokens: body.max_tokens } }),
  });
  const models = {
    unpriced: remoteModel(upstream, { max_output_tokens: 777 }),
    priced: remoteModel(upstream, { price }),
    capped: remoteModel(upstream, { daily_cap: { tokens: 2000 } }),
  };
  stack = await startStack({ config: { models } });
  repo = stack.repo();
});
afterAll(() => Promise.all([stack.close(), upstream.close()]));

test("max_cost_usd ends a task, and a follow-up inherits it or sets its own", async () => {
  const first = await stack.shell(repo, SPEND, { model: "priced", max_cost_usd: 0.025 });
  const follow = async (options) => {
    const { invocation_id } = await stack.call("dispatch_continue", {
      handle: first.handle,
      prompt: SPEND,
      ...options,
    });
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

test("max_cost_usd is refused for a remote model with no price", async () => {
  const flags = ["--task", "Go.", "--repo", repo, "--model", "unpriced", "--max-cost-usd", "0.5"];
  expect(await stack.cli(["delegate", ...flags])).toMatchObject({ code: 64, stderr: expect.stringContaining("price") });
});

test("a daily cap ends one task, and the next before it has a sandbox", async () => {
  const refusal = { state: "failed", kind: "daily_cap", error: expect.stringMatching(/resets at .*T00:00:00Z/) };
  expect(await stack.shell(repo, SPEND, { model: "capped" })).toMatchObject({ ...refusal, exit_code: 0 });
  const next = await stack.call("delegate_task", { task: "Go.", repo_path: repo, model: "capped" });
  expect(next).toMatchObject({ ...refusal, timings: { prepare_seconds: 0, run_seconds: 0 } });
});

test.each(["claude", "grok"])("%s is told max_output_tokens, so the gateway need not lower it", async (agent) => {
  const result = await stack.call("delegate_task", { agent, task: "Go.", repo_path: repo, model: "unpriced" });
  expect([result.state, upstream.requests.at(-1).body.max_tokens]).toEqual(["completed", 777]);
  const log = readFileSync(join(stack.dataDir, "invocations", result.invocation_id, "requests.jsonl"), "utf8");
  expect(log).not.toContain("output_limit");
});
