import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { remoteModel, startStack } from "../support/stack.js";
import { startUpstream } from "../support/upstream.js";

let stack;
let upstream;
let repo;

beforeAll(async () => {
  upstream = await startUpstream({ handler: { text: "Done." } });
  const models = { limited: remoteModel(upstream, { max_output_tokens: 777 }) };
  stack = await startStack({ config: { models } });
  repo = stack.repo();
});
afterAll(() => Promise.all([stack.close(), upstream.close()]));

test.each(["claude", "grok"])("%s is told max_output_tokens, so the gateway need not lower it", async (agent) => {
  const result = await stack.call("delegate_task", { agent, task: "Go.", repo_path: repo, model: "limited" });
  expect([result.state, upstream.requests.at(-1).body.max_tokens]).toEqual(["completed", 777]);
  const log = readFileSync(join(stack.dataDir, "invocations", result.invocation_id, "requests.jsonl"), "utf8");
  expect(log).not.toContain("output_limit");
});
