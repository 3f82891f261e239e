import { describe, expect, test } from "vitest";
import { PROVIDERS } from "../../../src/config/providers.js";
import { ReplyEndingTracker } from "../../../src/gateway/protocols/reply-ending-tracker.js";
import { getProtocol } from "../../../src/gateway/protocols/route-table.js";
import { RequestTranslator } from "../../../src/gateway/protocols/translation/request-translator.js";
import { relayReply } from "../../../src/gateway/runs/relay-reply.js";
import { ask, KEY, setUp } from "./harness.js";
import { CLIENTS, data, delta, finish, fragment, NAMES } from "./translating.js";

function route(name, body, { client = "chat", upstreamModel = "pinned", translator = new RequestTranslator() } = {}) {
  const target = { upstreamModel, provider: PROVIDERS[name], tokenParam: "max_tokens", protocols: ["chat"] };
  const request = translator.route(getProtocol(client), structuredClone(body), {}, target);
  return { request, sent: JSON.parse(request.serialise(100)) };
}

/** Has the official client take a reply and answer its calls, and gives the request that follows. */
async function afterReply(name, client, chunks) {
  const { opening, ask: send, view, extend } = CLIENTS[client];
  const body = { model: "any", ...opening(["run"]) };
  // Only Chat clients need the gateway's memory.
  const options = { client, translator: client === "chat" ? new RequestTranslator() : undefined };
  const fetch = async (_, init) => {
    const { request } = route(name, JSON.parse(init.body), options);
    const writes = [];
    const reply = { status: 200, headers: {}, body: chunks.map((chunk) => Buffer.from(chunk)) };
    const responder = { sendEvents: (events) => writes.push(events) };
    await relayReply("m", reply, {
      meter: request.upstream.createMeter(),
      responder,
      request,
      content: new ReplyEndingTracker(),
    });
    return new Response(writes.join(""), { headers: { "content-type": "text/event-stream" } });
  };
  const raw = await send(
    { apiKey: "made-up", baseURL: "http://localhost", maxRetries: 0, fetch },
    { ...body, stream: true },
  );
  extend(
    body,
    raw,
    view(raw).calls.map(({ id }) => [id, "done"]),
  );
  return { raw, assistant: route(name, body, options).sent.messages.find(({ role }) => role === "assistant") };
}

const user = (content) => ({ role: "user", content });
const call = (id) => ({ id, type: "function", function: { name: "run", arguments: "{}" } });
const called = (id) => [
  { role: "assistant", tool_calls: [call(id)] },
  { role: "tool", tool_call_id: id, content: "done" },
];
const TOOLS = [{ type: "function", function: { name: "run", strict: true } }];
const IMAGE = { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } };
const CALL = [fragment("run", "{}", { index: 0, id: "abcDEF123" }), ...finish("tool_calls")];

test.each([
  ["openai", "prompt_cache_key seed stop store stream_options tool_choice verbosity"],
  ["mistral", "prompt_cache_key stop tool_choice"],
  ["deepseek", "stop stream_options"],
  ["xai", "seed stream_options tool_choice"],
  ["an unknown server", "seed stop stream_options tool_choice"],
])("%s gets only the fields that it takes", (name, fields) => {
  const settings = { prompt_cache_key: "k", verbosity: "low", seed: 1, stop: ["x"], tool_choice: "auto", store: false };
  const { model, messages, tools, stream, max_tokens, ...rest } = route(name, {
    messages: [user("Hi")],
    tools: TOOLS,
    stream: true,
    ...settings,
  }).sent;
  expect(Object.keys(rest).sort().join(" ")).toBe(fields);
});

describe("Mistral", () => {
  const roles = ({ messages }) => messages.map(({ role }) => role).join(" ");

  test("never gets a user's message straight after a tool's, nor an empty or a last one of the assistant", () => {
    const messages = [
      user("Hi"),
      ...called("a"),
      { role: "assistant", content: "" },
      user("More"),
      { role: "assistant", content: "So" },
    ];
    expect(roles(route("mistral", { messages }).sent)).toBe("user assistant tool assistant user assistant user");
    const { request } = route("mistral", { messages: [user("Hi"), ...called("a")] });
    expect(roles(JSON.parse(request.serialise(100, "Go on")))).toBe("user assistant tool assistant user");
  });

  test("gets call ids of its own form, the same on every turn", () => {
    const messages = [user("Hi"), ...called("toolu_01"), ...called("abcDEF123")];
    const ids = () =>
      route("mistral", { messages })
        .sent.messages.slice(1)
        .map((each) => each.tool_call_id ?? each.tool_calls[0].id);
    const [first] = ids();
    expect(first).toMatch(/^[A-Za-z0-9]{9}$/);
    expect(ids()).toEqual([first, first, "abcDEF123", "abcDEF123"]);
  });

  test("gets the latest eight images, no PDF, and parameters for every tool", () => {
    const pdf = { type: "file", file: { file_data: "data:application/pdf;base64,AAAA" } };
    const { sent } = route("mistral", {
      messages: [{ ...user([...Array(9).fill(IMAGE), pdf]), name: "ann" }],
      tools: TOOLS,
    });
    const note = (words) => ({ type: "text", text: expect.stringContaining(words) });
    expect(sent.messages).toEqual([
      user([note("image was left out"), ...Array(8).fill(IMAGE), note("PDF was left out")]),
    ]);
    expect(sent.tools[0].function).toEqual({ name: "run", parameters: { type: "object", properties: {} } });
  });
});

describe.each(NAMES)("reasoning goes back through a %s client", (client) => {
  const thinking = (text) => ({ type: "thinking", thinking: [{ type: "text", text }] });
  const details = (...reasoning_details) => delta({ reasoning_details });
  const text = { type: "reasoning.text", format: "anthropic-claude-v1", index: 0 };
  const encrypted = { type: "reasoning.encrypted", data: "c2VhbGVk", id: "abcDEF123", format: "google-gemini-v1" };

  test("to Mistral as a part of the content", async () => {
    const chunks = [
      delta({ content: [thinking("H")] }),
      delta({ content: [thinking("m"), { type: "text", text: "So" }] }),
      ...CALL,
    ];
    const { assistant } = await afterReply("mistral", client, chunks);
    expect(assistant).toEqual({
      role: "assistant",
      content: [thinking("Hm"), { type: "text", text: "So" }],
      tool_calls: [call("abcDEF123")],
    });
  });

  test.each([
    ["deepseek", "reasoning_content", "reasoning"],
    ["groq", "reasoning", "reasoning_content"],
  ])("to %s in %s", async (name, field, other) => {
    const { assistant } = await afterReply(name, client, [delta({ [other]: "Hm" }), ...CALL]);
    expect([assistant[field], assistant[other]]).toEqual(["Hm", undefined]);
  });

  test("to OpenRouter with its details whole, even those that come after the call", async () => {
    const thought = (piece) => delta({ reasoning: piece, reasoning_details: [{ ...text, text: piece }] });
    const chunks = [
      thought("H"),
      thought("m"),
      details({ ...text, signature: "signed" }),
      delta({ content: "So" }),
      CALL[0],
      details(encrypted),
      ...finish(),
    ];
    const { assistant } = await afterReply("openrouter", client, chunks);
    expect(assistant.reasoning_details).toEqual([{ ...text, text: "Hm", signature: "signed" }, encrypted]);
  });

  test("but not once it has lost its signature", async () => {
    const { assistant } = await afterReply("openrouter", client, [details({ ...text, text: "Hm" }), ...CALL]);
    expect(assistant.reasoning_details).toBeUndefined();
  });
});

test("an answer stays the last block of its reply when a signature follows it", async () => {
  const late = delta({ reasoning_details: [{ type: "reasoning.encrypted", data: "c2VhbGVk" }] });
  const { raw } = await afterReply("openrouter", "messages", [
    delta({ content: "Do" }),
    late,
    delta({ content: "ne" }),
    ...finish(),
  ]);
  expect(raw.content).toMatchObject([{ type: "text", text: "Done" }]);
});

test("DeepSeek gets reasoning and content with every assistant message", () => {
  const { sent } = route("deepseek", {
    messages: [user("Hi"), ...called("a"), { role: "assistant", content: "So" }, user("More")],
  });
  expect([sent.messages[1], sent.messages[3]]).toMatchObject([
    { content: "", reasoning_content: "" },
    { content: "So", reasoning_content: "" },
  ]);
});

test.each([
  ["groq", TOOLS, false],
  ["groq", undefined, true],
  ["deepseek", undefined, false],
  ["xai", TOOLS, true],
])("%s with the tools %j gets an answer's schema as a field: %s", (name, tools, asField) => {
  const response_format = { type: "json_schema", json_schema: { name: "answer", schema: { title: "Ours" } } };
  const { sent } = route(name, {
    messages: [{ role: "developer", content: "Be brief." }, user("Hi")],
    tools,
    response_format,
  });
  expect(sent.response_format).toEqual(asField ? response_format : undefined);
  expect(sent.messages[0]).toEqual({
    role: "system",
    content: asField ? "Be brief." : expect.stringMatching(/^Be brief\..*"Ours"/s),
  });
});

test("OpenRouter gets cache breakpoints for the models that need them, and they do not hide a known prefix", () => {
  const messages = [{ role: "system", content: "Be brief." }, user("Hi"), ...called("a"), ...called("b")];
  const to = (upstreamModel, length) => route("openrouter", { messages: messages.slice(0, length) }, { upstreamModel });
  const marked = ({ sent }) =>
    sent.messages.flatMap(({ content }, index) => (content?.at(-1).cache_control ? index : []));
  const [earlier, later] = [to("anthropic/claude-sonnet-4.6", 4), to("anthropic/claude-sonnet-4.6", 6)];
  expect([marked(earlier), marked(later), marked(to("openai/gpt-5", 6))]).toEqual([[0, 1, 3], [0, 3, 5], []]);
  expect(later.request.prompt.parts.slice(0, 5)).toEqual(earlier.request.prompt.parts);
});

const COUNTS = { prompt_tokens: 100, completion_tokens: 30, total_tokens: 130 };

test.each([
  ["DeepSeek", { usage: { ...COUNTS, prompt_cache_hit_tokens: 60 } }],
  ["Mistral", { usage: { ...COUNTS, num_cached_tokens: 60 } }],
  ["Together", { usage: { ...COUNTS, cached_tokens: 60 } }],
  ["Groq", { x_groq: { usage: { ...COUNTS, prompt_tokens_details: { cached_tokens: 60 } } } }],
  ["xAI", { usage: { ...COUNTS, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 60 } } }],
])("cached and reasoning tokens are read as %s reports them", (_, fields) => {
  const meter = getProtocol("chat").createMeter();
  meter.readEvent(data({ choices: [{ delta: {}, finish_reason: "stop" }], ...fields }).slice("data: ".length));
  const reported = { input_tokens: 40, cache_read_tokens: 60, cache_write_tokens: 0, output_tokens: 30 };
  expect(meter.reading).toMatchObject({ final: true, reported });
});

describe("a refusal", () => {
  const PATH = { path: "/v1/chat/completions" };
  const refusing =
    (isRefused, message, status = 400) =>
    ({ body }) =>
      isRefused(body) ? { error: { status, message } } : { text: "Done" };
  const hasImage = (body) => JSON.stringify(body).includes("image_url");

  test.each([
    "`max_completion_tokens` must be less than or equal to `8192`, the maximum value for `max_completion_tokens` is less than the `context_window`",
    "max_tokens is too large: 32000. This model supports at most 8192 completion tokens, whereas you provided 32000.",
    "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens",
  ])("of the output limit lowers it for that run alone, and costs nothing: %s", async (message) => {
    const { open, upstream } = await setUp({ handler: refusing((body) => body.max_tokens > 8192, message) });
    const [run, other] = [await open({ model: "chat" }), await open({ model: "chat" })];
    for (const each of [run, run, other]) expect((await each.post(ask({ max_tokens: 32_000 }))).status).toBe(200);
    expect(upstream.requests.map(({ body }) => body.max_tokens)).toEqual([32_000, 8192, 8192, 32_000, 8192]);
    expect(run.lines().map(({ estimated, total_tokens }) => [estimated, total_tokens < 100])).toEqual([
      [false, true],
      [false, true],
    ]);
  });

  test.each([
    [8192, 8191],
    [1024, undefined],
  ])("of an output limit over %i keeps a thinking budget below it", async (limit, budget) => {
    const message = `max_tokens: 32000 > ${limit}, which is the maximum allowed number of output tokens`;
    const models = ({ url }, { api_key_file }) => ({
      ours: { backend: "anthropic", model_name: "ours", endpoint: url, api_key_file },
    });
    const { open, upstream } = await setUp({ models, handler: refusing((body) => body.max_tokens > limit, message) });
    const run = await open({ model: "ours" });
    await run.post(ask({ max_tokens: 32_000, thinking: { type: "enabled", budget_tokens: 31_999 } }));
    expect(upstream.requests.map(({ body }) => [body.max_tokens, body.thinking?.budget_tokens])).toEqual([
      [32_000, 31_999],
      [limit, budget],
    ]);
  });

  test.each([
    [404, "No endpoints found that support image input"],
    [400, "messages[0].content must be a string"],
    [400, "unknown variant `image_url`, expected `text`"],
    [400, "Invalid content type. image_url is only supported by certain models."],
    [400, "this model does not support image input"],
  ])("of images puts a note in their place: %s %s", async (status, message) => {
    const { open, upstream } = await setUp({ handler: refusing(hasImage, message, status) });
    const run = await open({ model: "chat" });
    for (const _ of [1, 2]) expect((await run.post({ messages: [user([IMAGE])] }, PATH)).status).toBe(200);
    const note = expect.stringContaining("An image was left out");
    expect(upstream.requests.map(({ body }) => body.messages[0].content)).toEqual([[IMAGE], note, note]);
  });

  test.each([
    ["Unsupported parameter: 'reasoning.effort' is not supported with this model.", {}],
    ["Encrypted content is not supported with this model.", {}],
    [
      "Unsupported value: 'xhigh' is not supported with the 'gpt-5.1' model.",
      { reasoning: { summary: "auto" }, include: ["reasoning.encrypted_content"] },
    ],
  ])("of reasoning in Responses leaves out what the model lacks: %j", async (message, kept) => {
    const models = ({ url }, { api_key_file }) => ({
      azure: { provider: "azure", model_name: "ours", endpoint: `${url}/v1`, api_key_file },
    });
    const { open, upstream } = await setUp({ models, handler: refusing((body) => body.reasoning?.effort, message) });
    const reasoning = { effort: "xhigh", summary: "auto" };
    const request = { input: "Hi", reasoning, include: ["reasoning.encrypted_content"] };
    expect((await (await open({ model: "azure" })).post(request, { path: "/v1/responses" })).status).toBe(200);
    const sent = upstream.requests.map(({ body }) => ({ reasoning: body.reasoning, include: body.include }));
    expect(sent).toEqual([{ reasoning, include: request.include }, kept]);
  });

  test.each([
    "`reasoning_effort` is not supported with this model",
    "Unrecognized request argument supplied: reasoning_effort",
  ])("of the effort leaves it out: %s", async (message) => {
    const { open, upstream } = await setUp({ handler: refusing((body) => body.reasoning_effort, message) });
    const run = await open({ model: "chat" });
    expect((await run.post({ messages: [user("Hi")], reasoning_effort: "high" }, PATH)).status).toBe(200);
    expect(upstream.requests.map(({ body }) => body.reasoning_effort)).toEqual(["high", undefined]);
    expect(run.lines()).toMatchObject([{ removed: { "field:refused_effort": 1 } }]);
  });

  test("that no change can answer reaches the agent after one try, without the key", async () => {
    const { open, upstream } = await setUp({
      handler: refusing(() => true, `Key ${KEY} does not support image input`),
    });
    const { status, text } = await (await open({ model: "chat" })).post(ask());
    expect([status, upstream.requests.length]).toEqual([400, 1]);
    expect(text).toContain("Key [redacted] does not support image input");
  });
});

test("a preset's quirks hold on another endpoint: Azure's header and query, and a model that reads only text", async () => {
  const models = ({ url }, { api_key_file }) => ({
    azure: { provider: "azure", model_name: "ours", endpoint: `${url}/v1?api-version=preview`, api_key_file },
    groq: { provider: "groq", model_name: "openai/gpt-oss-120b", endpoint: `${url}/v1`, api_key_file },
  });
  const { open, upstream, file } = await setUp({ models });
  const azure = await open({ model: "azure" });
  await azure.post(ask());
  const token = "eyJhbGci.bWFkZS11cA.c2lnbmVk";
  file("key", token);
  await azure.post(ask());
  await (await open({ model: "groq" })).post({ messages: [user([IMAGE])] }, { path: "/v1/chat/completions" });
  const [byKey, byToken, groq] = upstream.requests;
  expect(byKey.path).toBe("/v1/responses?api-version=preview");
  expect([byKey, byToken].map(({ headers }) => [headers["api-key"], headers.authorization])).toEqual([
    [KEY, undefined],
    [undefined, `Bearer ${token}`],
  ]);
  expect(groq.body.messages[0].content).toContain("An image was left out");
});
