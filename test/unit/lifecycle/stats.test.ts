import { readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { logApi } from "../../../src/contract/public/log-api.js";
import { startMemoryStack, upstreamModel } from "../../support/memory-stack.js";
import { startUpstream } from "../../support/upstream.js";

const upstream = await startUpstream({
  handler: ({ body }) => ({ text: body.model, cut: body.messages[0].content === "cut" }),
});
const model = (model_name, input) =>
  upstreamModel(upstream, { model_name, price: { input, output: 7, cache_read: 0.3, cache_write: 3.75 } });
const stack = await startMemoryStack({ config: { models: { small: model("small", 1), big: model("big", 3) } } });
afterAll(() => Promise.all([stack.close(), upstream.close()]));

const ask = async ({ callGateway }, content) =>
  (await callGateway({ max_tokens: 100, stream: true, messages: [{ role: "user", content }] })).body;

async function succeedOnlyOnBig(sandbox) {
  if (!(await ask(sandbox, "Hello")).includes("big")) return 1;
  sandbox.write("done", "1\n");
}

test("stats and metrics agree with the gateway's request logs to the token", async () => {
  const repo = stack.repo();
  const delegate = (options) => stack.shell(repo, succeedOnlyOnBig, options);
  const cutThenFollowedUp = async () => {
    const first = await stack.shell(repo, (sandbox) => ask(sandbox, "cut").then(() => 3), { model: "small" });
    const { invocation_id } = await stack.call("dispatch_continue", {
      handle: first.handle,
      prompt: stack.agent(async (sandbox) => sandbox.write("more", await ask(sandbox, "More"))),
    });
    return [first, await stack.call("dispatch_wait", { invocation_id })];
  };
  const results = await Promise.all([
    delegate({ model: "small", escalate: ["big"] }),
    delegate({ attempts: [{ model: "small" }, { model: "big" }] }),
    cutThenFollowedUp(),
  ]);
  expect(results.flat()).toMatchObject([
    { state: "completed", runs: [{ model: "small" }, { model: "big", reason: "escalation" }] },
    { state: "completed", runs: [{ model: "small" }, { model: "big", chosen: true }] },
    { state: "failed", usage: { estimated: true } },
    { state: "completed" },
  ]);

  const invocations = join(stack.dataDir, "invocations");
  const requests = readdirSync(invocations)
    .flatMap((id) =>
      readFileSync(join(invocations, id, "requests.jsonl"), "utf8")
        .trim()
        .split("\n"),
    )
    .map((line) => JSON.parse(line));
  expect(requests).toHaveLength(6);
  const sumOf = (key) => requests.filter(({ model }) => model === (key ?? model)).reduce(addUsage, NO_USAGE);
  const stats = JSON.parse((await stack.cli(["stats", "--json", "--repo", repo])).stdout);
  expect(stats).toMatchObject({
    groups: [
      { key: "big", runs: 2, completed: 2, failed: 0, passing_branches: 2, usage: sumOf("big") },
      { key: "small", runs: 4, completed: 1, failed: 3, passing_branches: 1, usage: sumOf("small") },
    ],
    total: { tasks: 4, usage: sumOf(undefined) },
    damaged: 0,
  });
  for (const by of ["agent", "user", "repo", "day", "hour"]) {
    const { groups } = await stack.call("get_stats", { by });
    expect(groups.map(({ usage }) => usage).reduce(addUsage)).toEqual(sumOf(undefined));
  }
  expect(logApi.read_log.response.parse(await stack.call("read_log")).lines).toEqual(stack.logLines().reverse());

  const metrics = await text(
    await new Promise((resolve) => get({ socketPath: stack.socket, path: "/metrics" }, resolve)),
  );
  for (const { key, usage } of stats.groups) {
    expect(metrics).toContain(`agentbox_tokens_total{model="${key}",type="output"} ${usage.output_tokens}\n`);
  }
});
