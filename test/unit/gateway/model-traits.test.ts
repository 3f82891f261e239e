import { describe, expect, test } from "vitest";
import { traitsByName } from "../../../src/config/model-traits.js";
import { PROVIDERS } from "../../../src/config/providers.js";
import { EFFORTS, nearestEffort } from "../../../src/config/reasoning-efforts.js";
import { ask, setUp } from "./harness.js";
import { CLIENTS, NAMES, route } from "./translating.js";

const effortOf = (body) => body.reasoning_effort ?? body.reasoning?.effort ?? body.output_config?.effort;
const EFFORT = {
  messages: (effort) => ({ thinking: { type: "adaptive" }, output_config: { effort } }),
  chat: (effort) => ({ reasoning_effort: effort }),
  responses: (effort) => ({ reasoning: { effort } }),
};
const FORCE = {
  messages: { type: "tool", name: "title" },
  chat: { type: "function", function: { name: "title" } },
  responses: { type: "function", name: "title" },
};

function send(client, upstream, upstreamModel, fields, target = {}) {
  const body = { ...CLIENTS[client].opening(["title"]), max_tokens: undefined, ...fields };
  if (client === "messages") body.max_tokens ??= 32_000;
  const { request, sent } = route(client, upstream, body, { upstreamModel, ...target });
  return { request, sent, removed: request.removed };
}

describe("a model's name", () => {
  test.each([
    ["claude-opus-5-5", "anthropic/claude-opus-5.5", "global.anthropic.claude-opus-5-5-v1:0", "Claude-Opus-5.5:batch"],
    ["claude-opus-5-5", "claude-opus-7", "claude-haiku-5-10", "~anthropic/claude-sonnet-latest", "claude-fable-5-2"],
    ["claude-sonnet-4-5", "claude-sonnet-4-20250514", "claude-3-7-sonnet-latest", "claude-haiku-4-5@20251001"],
    ["claude-sonnet-4-6", "claude-4.6-sonnet", "prod-claude-opus-4-6-20260205"],
    ["gpt-5", "gpt-5-2025-08-07", "openai/gpt-5-mini"],
    ["gpt-6-astra", "gpt-6.3-astra", "gpt-7", "gpt-10"],
    ["gpt-4o", "chatgpt-4o-latest", "gpt-4o-mini-2024-07-18"],
    ["gpt-4", "gpt-35-turbo", "gpt-4-0613"],
    ["gpt-oss-120b", "gpt-oss:20b", "accounts/fireworks/models/gpt-oss-120b"],
    ["grok-4-0709", "grok-4.20-0309-reasoning", "x-ai/grok-code-fast-1"],
  ])("%s has the traits of %s and others", (first, ...others) => {
    expect(traitsByName(first).efforts).toBeDefined();
    for (const other of others) expect(traitsByName(other), other).toEqual(traitsByName(first));
  });

  test.each(["prod", "gpt-prod", "claude-ours", "qwen3-coder", "Qwen3.5-27B-Claude-4.6-Opus-Distilled", "olmo3"])(
    "%s says nothing",
    (name) => expect(traitsByName(name)).toEqual({}),
  );
});

describe("an effort", () => {
  test("is always one that is offered, and a higher one never gives a lower", () => {
    for (let mask = 1; mask < 2 ** EFFORTS.length; mask++) {
      const offered = EFFORTS.filter((_, bit) => mask & (1 << bit));
      const ranks = EFFORTS.map((asked) => offered.indexOf(nearestEffort(asked, offered)));
      expect(ranks).toEqual(ranks.toSorted());
      expect([...new Set(ranks)]).toEqual([...offered.keys()]);
    }
  });

  test.each([
    ["claude-opus-5-5", "messages", "max", "max"],
    ["claude-sonnet-4-6", "messages", "xhigh", "high"],
    ["claude-opus-4-5", "messages", "max", "high"],
    ["claude-haiku-4-5", "messages", "high", undefined],
    ["anthropic/claude-haiku-4.5", "chat", "max", "high"],
    ["anthropic/claude-opus-5.5", "chat", "none", "low"],
    ["gpt-6.2-sol", "responses", "max", "max"],
    ["gpt-6.2-sol", "responses", "none", "low"],
    ["gpt-5.5", "responses", "max", "xhigh"],
    ["gpt-5.5", "chat", "minimal", "low"],
    ["gpt-5", "responses", "none", "minimal"],
    ["gpt-5-pro", "responses", "low", "high"],
    ["gpt-4.1", "responses", "high", undefined],
    ["gpt-oss-120b", "chat", "xhigh", "high"],
    ["gemini-3.1-pro-preview", "chat", "max", "high"],
    ["gemini-2.5-flash", "chat", "none", "none"],
    ["grok-4.6", "chat", "max", "xhigh"],
    ["grok-4", "chat", "low", undefined],
    ["deepseek-v4-pro", "chat", "max", "max"],
    ["mistral-medium-3-5", "chat", "low", "high"],
    ["unknown", "chat", "xhigh", "xhigh"],
  ])("for %s over %s, %s becomes %s from every agent", (model, upstream, asked, expected) => {
    for (const client of NAMES) {
      const { sent, removed } = send(client, upstream, model, EFFORT[client](asked));
      expect(effortOf(sent), client).toBe(expected);
      const logged = Object.keys(removed).filter((key) => key.startsWith("effort:"));
      expect(logged).toEqual(asked === expected ? [] : [`effort:${asked}${expected ? `-to-${expected}` : ""}`]);
    }
  });

  test("is held to what the model's host allows", () => {
    const on = (name, model) =>
      send("messages", "chat", model, EFFORT.messages("max"), { provider: PROVIDERS[name] }).sent;
    expect(on("groq", "qwen/qwen3.6-27b")).toMatchObject({ reasoning_effort: "high", max_tokens: 16_384 });
    expect(on("together", "deepseek-ai/DeepSeek-V4-Pro").reasoning_effort).toBe("high");
  });

  test("is not asked of a model that does not reason, and neither is its reasoning", () => {
    const fields = { reasoning: { effort: "low", summary: "auto" }, include: ["reasoning.encrypted_content"] };
    const { sent } = send("responses", "responses", "gpt-4o", { ...fields, text: { verbosity: "low" } });
    expect([sent.reasoning, sent.include, sent.text.verbosity]).toEqual([undefined, undefined, undefined]);
    const stated = send("chat", "messages", "own", EFFORT.chat("high"), { traits: { efforts: [] } }).sent;
    expect([stated.thinking, stated.output_config]).toEqual([undefined, undefined]);
  });
});

const DROP = { block_binding: { prefix_mismatch_behavior: "drop_block" } };

test.each([
  ["claude-opus-5-5", { type: "disabled" }, undefined, { type: "adaptive", ...DROP }, "low"],
  ["claude-opus-5-5", undefined, undefined, { type: "adaptive", ...DROP }, undefined],
  ["claude-sonnet-5-5", { type: "disabled" }, "max", { type: "between_tools" }, "high"],
  ["claude-haiku-5-5", { type: "between_tools" }, undefined, { type: "disabled" }, undefined],
  ["claude-opus-4-8", { type: "enabled", budget_tokens: 4000 }, undefined, { type: "adaptive" }, "medium"],
  ["claude-opus-4-6", { type: "enabled", budget_tokens: 4000 }, "max", { type: "enabled", budget_tokens: 4000 }, "max"],
  ["claude-haiku-4-5", { type: "adaptive" }, "low", { type: "enabled", budget_tokens: 2048 }, undefined],
  ["claude-3-5-haiku-latest", { type: "adaptive" }, "low", undefined, undefined],
  ["unknown", { type: "disabled" }, "max", { type: "disabled" }, "max"],
])("%s, asked for the thinking %j at %s, gets what it has", (model, thinking, effort, ...expected) => {
  const { sent, request } = send("messages", "messages", model, { thinking, output_config: { effort } });
  expect([sent.thinking, effortOf(sent)]).toEqual(expected);
  expect(request.headers["anthropic-beta"]).toBe(
    sent.thinking?.block_binding && "thinking-binding-controls-2026-08-01",
  );
  expect(request.asksForReasoning).toBe(["adaptive", "enabled"].includes(sent.thinking?.type));
});

test.each([
  ["claude-opus-4-7", "messages", undefined, undefined],
  ["anthropic/claude-sonnet-5.6", "chat", undefined, undefined],
  ["claude-sonnet-4-6", "messages", undefined, 0.2],
  ["claude-sonnet-4-6", "messages", "low", undefined],
  ["gpt-6-sol", "responses", "none", undefined],
  ["gpt-5.4", "responses", "none", 0.2],
  ["gpt-5.4", "chat", "low", undefined],
  ["o3", "chat", undefined, undefined],
  ["gpt-4.1", "chat", "low", 0.2],
])("%s over %s at the effort %s gets the temperature %s", (model, upstream, effort, expected) => {
  for (const client of NAMES) {
    const { sent } = send(client, upstream, model, {
      temperature: 0.2,
      top_p: 0.5,
      ...(effort && EFFORT[client](effort)),
    });
    expect(sent.temperature, client).toBe(expected);
    if (upstream === "messages" || !expected) expect(sent.top_p, client).toBeUndefined();
  }
});

describe.each(NAMES)("from %s", (client) => {
  test.each(NAMES)("a forced tool that the model refuses is asked for in words over %s", (upstream) => {
    const free = send(client, upstream, "claude-opus-5-5", {}).sent;
    const { sent, request, removed } = send(client, upstream, "claude-opus-5-5", { tool_choice: FORCE[client] });
    const { messages, input, ...head } = sent;
    expect(JSON.stringify((messages ?? input).at(-1))).toContain("Reply by calling the tool title");
    expect(free).toMatchObject(head);
    expect(removed).toEqual({ "field:tool_choice": 1 });
    expect(request.choosesTools).toBe(false);
    expect(send(client, upstream, "claude-opus-5", { tool_choice: FORCE[client] }).sent.tool_choice).toEqual(
      FORCE[upstream],
    );
  });

  test("a prefill is followed by a user's turn only for a model that refuses it", () => {
    const turns = [
      { role: "user", content: "Count." },
      { role: "assistant", content: "One," },
    ];
    const fields = { [client === "responses" ? "input" : "messages"]: turns };
    const roles = (model) => send(client, "messages", model, fields).sent.messages.map(({ role }) => role);
    expect(roles("claude-sonnet-4-6")).toEqual(["user", "assistant", "user"]);
    expect(roles("claude-sonnet-4-5")).toEqual(["user", "assistant"]);
  });
});

test("an output limit is lowered to the model's, and a thinking budget with it", () => {
  const thinking = { type: "enabled", budget_tokens: 100_000 };
  const { sent, removed } = send("messages", "messages", "claude-haiku-4-5", { max_tokens: 128_000, thinking });
  expect(sent).toMatchObject({ max_tokens: 64_000, thinking: { budget_tokens: 63_999 } });
  expect(removed).toEqual({ "limit:128000-to-64000": 1 });
  expect(send("responses", "chat", "gpt-4-turbo", {}).sent.max_tokens).toBe(4096);
});

test("the config says what a deployment is, and the request log says what was changed", async () => {
  const { open, upstream } = await setUp({
    models: (_, remote) => ({
      based: { ...remote, model_name: "prod", base_model: "claude-opus-4.7" },
      stated: { ...remote, model_name: "claude-opus-4-7", reasoning_efforts: ["medium"], max_output_tokens: 300_000 },
    }),
  });
  const body = ask({ max_tokens: 200_000, temperature: 0, output_config: { effort: "max" } });
  const [based, stated] = [await open({ model: "based" }), await open({ model: "stated" })];
  for (const run of [based, stated]) expect((await run.post(body)).status).toBe(200);
  expect(upstream.requests.map(({ body }) => [body.model, body.max_tokens, effortOf(body), body.temperature])).toEqual([
    ["prod", 128_000, "max", undefined],
    ["claude-opus-4-7", 200_000, "medium", undefined],
  ]);
  expect(based.lines()[0].removed).toEqual({ "field:temperature": 1, "limit:200000-to-128000": 1 });
  expect(stated.lines()[0].removed).toEqual({ "field:temperature": 1, "effort:max-to-medium": 1 });
});

test("a reply that lacks the call that was asked for in words is asked for again", async () => {
  const turns = [
    { text: "A title" },
    { text: "A title" },
    { tool_calls: [{ name: "title", input: { q: "A title" } }] },
  ];
  const { open, upstream } = await setUp({
    handler: () => turns.shift(),
    limits: { model_retries: 3 },
    models: (_, remote) => ({ opus: { ...remote, model_name: "claude-opus-5-5" } }),
  });
  const run = await open({ model: "opus" });
  const body = { ...CLIENTS.chat.opening(["title"]), tool_choice: FORCE.chat, max_tokens: 100 };
  const { json } = await run.post(body, { path: "/v1/chat/completions" });
  expect(CLIENTS.chat.view(json).calls).toMatchObject([{ name: "title", input: { q: "A title" } }]);
  expect(upstream.requests[0].body.max_tokens).toBe(4096);
  expect(upstream.requests[2].body).toEqual(upstream.requests[0].body);
  expect(run.lines().map(({ side }) => side)).toEqual([true, true, true]);
});
