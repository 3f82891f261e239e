import { once } from "node:events";
import { createServer, get } from "node:http";
import { json, text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { addToServingMeasurements } from "../../../src/gateway/runs/serving-measurements.js";
import { startMemoryStack } from "../../support/memory-stack.js";

/** By model: `prompt_tokens_details` of each of its replies, to prompts of 100 tokens. */
const DETAILS = {
  // As older versions of vLLM do, it gives no count when nothing was cached.
  warm: [null, { cached_tokens: 90 }],
  cold: [{ cached_tokens: 0 }, { cached_tokens: 0 }],
  silent: [null, null],
};

test("models, stats and metrics give hit rates and speeds, and no rate for a server that gives no counts", async () => {
  const server = createServer(async (request, response) => {
    if (request.method === "GET") return response.writeHead(404).end();
    const prompt_tokens_details = DETAILS[(await json(request)).model].shift();
    const usage = { prompt_tokens: 100, completion_tokens: 7, prompt_tokens_details };
    const choices = [{ index: 0, message: { role: "assistant", content: "Done." }, finish_reason: "stop" }];
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ choices, usage }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  const endpoint = `http://127.0.0.1:${server.address().port}/v1`;
  const names = Object.keys(DETAILS);
  const models = Object.fromEntries(names.map((name) => [name, { backend: "openai", endpoint, model_name: name }]));
  await using stack = await startMemoryStack({ config: { models } });
  const askTwice = async ({ callGateway }) => {
    for (const content of ["One", "Two"]) await callGateway({ max_tokens: 100, messages: [{ role: "user", content }] });
  };
  const [warm] = await Promise.all(names.map((model) => stack.shell(stack.repo(), askTwice, { model })));
  const { serving } = warm.runs[0];
  expect(serving).toMatchObject({ cache_reported: true, output_tokens: 14 });

  const listed = (await stack.call("list_models")).models;
  const stats = JSON.parse((await stack.cli(["stats", "--by", "model", "--json"])).stdout);
  for (const rows of [listed, Object.fromEntries(stats.groups.map((group) => [group.key, group]))]) {
    expect(names.map((name) => rows[name].cache_hit_rate)).toEqual([0.45, 0, undefined]);
    expect(rows.warm.tokens_per_second).toBe(14 / serving.seconds);
  }
  expect(stats.total.cache_hit_rate).toBe(90 / 400);
  for (const command of ["models", "stats"]) {
    const { stdout } = await stack.cli([command]);
    expect(stdout).toMatch(/^warm .* 45% +[\d.]+ /m);
    expect(stdout).not.toMatch(/^silent .* 0%/m);
  }
  const metrics = await text((await once(get({ socketPath: stack.socket, path: "/metrics" }), "response"))[0]);
  expect(metrics).toContain('agentbox_cache_counted_tokens_total{model="cold"} 200\n');
  expect(metrics).toContain('agentbox_cache_counted_tokens_total{model="silent"} 0\n');
  expect(metrics).toContain(`agentbox_timed_request_seconds_total{model="warm"} ${serving.seconds}\n`);
});

test.each([{ outcome: "failed" }, { estimated: true }, { retries: 1 }, { waited_ms: 9 }])(
  "a request with %j is not timed",
  (fields) => {
    const line = { outcome: "ok", output_tokens: 50, cache_read_tokens: 0, latency_ms: 2000 };
    const serving = addToServingMeasurements(addToServingMeasurements(undefined, line), { ...line, ...fields });
    expect(serving).toEqual({ cache_reported: false, output_tokens: 50, seconds: 2 });
  },
);
