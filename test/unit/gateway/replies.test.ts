import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import { Agent, fetch } from "undici";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { startUpstream } from "../../support/upstream.js";
import { ask, KEY, setUp, until } from "./harness.js";

const streamed = ask({ stream: true });
const sse = (payload) => `event: ${payload.type}\ndata: ${JSON.stringify(payload)}\n\n`;
const calls = [
  { name: "Bash", input: { command: "echo é😀" } },
  { name: "Read", input: {} },
];
const turns = [{ text: "I will look.", tool_calls: calls }, { text: "Done." }];

function sdkFor(run) {
  const dispatcher = new Agent({ connect: { socketPath: run.socketPath } });
  onTestFinished(() => dispatcher.destroy());
  const options = { apiKey: run.token, authToken: null, baseURL: "http://localhost", maxRetries: 0 };
  return new Anthropic({ ...options, fetch, fetchOptions: { dispatcher } }).messages;
}

describe.each(["remote", "scripted"])("the official SDK on the %s model", (model) => {
  test.each([true, false])("holds a conversation with parallel tool calls (streamed: %s)", async (stream) => {
    const { open, file, upstream } = await setUp({ turns });
    file("turns.yaml", JSON.stringify({ turns }));
    const run = await open({ model });
    const sdk = sdkFor(run);
    const request = ask();
    const say = () => (stream ? sdk.stream(request).finalMessage() : sdk.create(request));

    const first = await say();
    expect(first).toMatchObject({ stop_reason: "tool_use", content: [{ text: "I will look." }, ...calls] });
    const results = first.content.slice(1).map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "ok" }));
    request.messages.push({ role: "assistant", content: first.content }, { role: "user", content: results });
    const second = await say();
    expect(second).toMatchObject({ stop_reason: "end_turn", content: [{ text: "Done." }] });
    request.messages.push({ role: "assistant", content: second.content }, { role: "user", content: "More" });
    expect((await say()).content).toMatchObject([{ text: "The script has ended." }]);

    const { usage } = await run.close();
    expect(usage).toMatchObject(model === "remote" ? upstream.reportedUsage() : { requests: 3, estimated: false });
    expect(run.lines().reduce(addUsage, NO_USAGE)).toEqual(usage);
    expect(run.logText()).not.toMatch(/Hello|look/);
  });
});

test("a script is read again when it changes, and its usage and delay hold", async () => {
  const { open, file } = await setUp();
  const run = await open({ model: "scripted" });
  file("turns.yaml", "turns: [{text: one, usage: {input_tokens: 30, output_tokens: 4}}]");
  expect((await run.post(ask())).json.content[0].text).toBe("one");
  expect((await run.meter()).usage.total_tokens).toBe(34);
  file("turns.yaml", "turns: 3");
  expect((await run.post(ask())).status).toBe(502);
  expect((await run.meter()).problem.message).toMatch(/turns\.yaml:1: turns must be a list/);
  file("turns.yaml", "turns: [{text: two, delay: 1h}]");
  const cut = expect(run.post(ask())).rejects.toThrow();
  await until(async () => expect((await run.meter()).in_flight).toBe(1));
  expect((await run.close()).in_flight).toBe(0);
  await cut;
});

test.each([
  [529, "Overloaded", 529, "true", "server", "Overloaded"],
  [400, "Bad tool", 400, "false", "server", "Bad tool"],
  [401, "Bad key", 502, "false", "backend_unavailable", "refused the key"],
  [404, "No model", 502, "false", "backend_unavailable", "model_name"],
  [500, "This model's maximum context length is 9 tokens", 400, "false", "context_overflow", "prompt is too long"],
])("upstream status %i (%s) is explained, free and cleared by a success", async (given, words, ...expected) => {
  const [status, retry, kind, said] = expected;
  const error = { status: given, message: `${words} ${KEY}`, headers: { "x-echo": KEY } };
  const { open, logged } = await setUp({ handler: ({ body }) => (body.stream ? { error } : {}) });
  const run = await open();
  const reply = await run.post(streamed);
  const meter = await run.meter();
  expect(reply).toMatchObject({ status, headers: { "x-should-retry": retry }, text: expect.stringContaining(said) });
  expect(meter).toMatchObject({ usage: { total_tokens: 0 }, problem: { kind, detail: `${words} [redacted]` } });
  expect(JSON.stringify([reply, meter, logged, run.logText(), readFileSync(run.journal, "utf8")])).not.toContain(KEY);
  await run.post(ask());
  expect((await run.meter()).problem).toBeUndefined();
});

test("a redirect is not followed, and a server that is down costs nothing", async () => {
  const elsewhere = await startUpstream();
  onTestFinished(elsewhere.close);
  const { open } = await setUp({
    handler: { error: { status: 307, headers: { location: `${elsewhere.url}/v1/messages` } } },
    models: { other: { backend: "anthropic", endpoint: elsewhere.url, model_name: "x" } },
  });
  expect((await (await open()).post(ask())).text).toContain("redirect");
  expect(elsewhere.requests).toEqual([]);
  await elsewhere.close();
  const run = await open({ model: "other" });
  expect((await run.post(ask())).text).toContain("ECONNREFUSED");
  expect(await run.meter()).toMatchObject({ usage: { total_tokens: 0 }, problem: { kind: "backend_unavailable" } });
});

test("a key in an error event is removed however it is spelt, and the upstream is let go", async () => {
  const event = sse({ type: "error", error: { message: `Bad ${KEY}` } }).replace("sk-", "\\u0073k-");
  const { open, upstream } = await setUp({ handler: { raw: (out) => out.write(sse({ type: "ping" }) + event) } });
  const reply = await (await open()).post(streamed);
  expect(reply.text).toMatch(/event: error\n.*Bad \[redacted]/);
  await until(() => expect(upstream.requests[0].aborted).toBe(true));
});

test("a stream that ends early gets an error event and an estimate", async () => {
  const run = await (await setUp({ handler: { text: "0123456789", cut: true } })).open();
  const reply = await run.post(streamed);
  expect(reply.text).toContain("event: error");
  expect(reply.text).not.toContain("message_stop");
  expect(await run.meter()).toMatchObject({
    usage: { estimated: true, output_tokens: 10 },
    problem: { kind: "server" },
  });
});

test("a reply without usage passes and is charged as an estimate", async () => {
  const body = '{ "content": [{"type": "text", "text": "Hi"}] }';
  const run = await (await setUp({ handler: { raw: (out) => out.end(body) } })).open();
  expect((await run.post(ask())).text).toBe(body);
  const { usage } = await run.meter();
  expect(usage).toMatchObject({ estimated: true, output_tokens: body.length });
  expect(usage.input_tokens).toBeGreaterThan(JSON.stringify(ask()).length);
});

test("when the agent leaves, the upstream is cancelled and the request charged once", async () => {
  const { open, upstream } = await setUp({ handler: { text: "0123456789", hang: "mid-stream" } });
  const run = await open();
  let seen = "";
  for await (const chunk of await run.begin(streamed)) {
    seen += chunk;
    if (seen.includes("56789")) break;
  }
  await until(() => expect(upstream.requests[0].aborted).toBe(true));
  const meter = await run.close();
  expect(meter.usage).toMatchObject({ requests: 1, estimated: true, output_tokens: 10 });
  expect(meter.problem).toBeUndefined();
  expect(run.lines()).toMatchObject([{ outcome: "cancelled" }]);
});

test("a silent upstream is covered with pings", async () => {
  let answer: (turn: object) => void;
  const late = new Promise((resolve) => {
    answer = resolve;
  });
  const { open, upstream } = await setUp({ handler: () => late });
  const run = await open();
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const begun = run.begin(streamed);
  await until(() => expect(upstream.requests).toHaveLength(1));
  vi.advanceTimersByTime(15_000);
  const response = await begun;
  answer({ text: "Late" });
  expect(await text(response)).toMatch(/^event: ping\n.*message_stop"}\n\n$/s);
});

test("a reader that stalls holds back the upstream", async () => {
  const event = sse({ type: "ping", padding: "x".repeat(65_000) });
  const total = 1000;
  let written = 0;
  const raw = async (out) => {
    for (; written < total; written++) if (!out.write(event)) await once(out, "drain");
    out.end(sse({ type: "message_stop" }));
  };
  const run = await (await setUp({ handler: { raw } })).open();
  const response = await run.begin(streamed);
  // Whole round trips through the same event loop, in which an unchecked relay would move on.
  for (let quiet = 0; quiet < 20; quiet++) {
    const before = written;
    await run.meter();
    if (written > before) quiet = 0;
  }
  expect(written).toBeLessThan(total / 2);
  await once(response.resume(), "end");
  expect(written).toBe(total);
});
