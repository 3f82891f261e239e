import { describe, expect, test } from "vitest";
import { CLIENTS, convert, NAMES, PAIRS, route, TRANSLATED, talk, UPSTREAMS, USAGE } from "./translating.js";

const PIXELS = "iVBORw0KGgo=";
const URL = `data:image/png;base64,${PIXELS}`;
const IMAGES = {
  messages: { type: "image", source: { type: "base64", media_type: "image/png", data: PIXELS } },
  chat: { type: "image_url", image_url: { url: URL } },
  responses: { type: "input_image", image_url: URL },
};
const textIn = (protocol, text) => ({ type: protocol === "responses" ? "input_text" : "text", text });
const historyOf = (body) => body.input ?? body.messages;
const calls = [{ name: "run" }, { name: "read" }];

/** A conversation in which the first of two calls has this result. */
async function withResult(client, content) {
  const chat = talk(client, client);
  chat.answer(await chat.reply({ tool_calls: calls }), (index) => (index === 0 ? content : "second"));
  return chat.body;
}

describe.each(PAIRS)("from %s to %s", (client, upstream) => {
  test("a tool's image reaches a vision model, and a text-only model gets a note", async () => {
    const body = await withResult(client, [textIn(client, "first"), IMAGES[client]]);
    const history = historyOf(route(client, upstream, body).sent);
    expect(JSON.stringify(history)).toContain(JSON.stringify(IMAGES[upstream]).slice(0, -1));
    expect(JSON.stringify(history).split(PIXELS)).toHaveLength(2);
    if (upstream === "chat") expect(history.slice(-3).map(({ role }) => role)).toEqual(["tool", "tool", "user"]);

    const { sent, request } = route(client, upstream, body, { vision: false });
    expect(JSON.stringify(sent)).toMatch(/first.*An image was left out.*second/);
    expect(JSON.stringify(sent)).not.toContain(PIXELS);
    expect(request.removed).toMatchObject({ [`block:${IMAGES[client].type}`]: 1 });
  });

  test("a system message anywhere in the history reaches the model, after what came before it", async () => {
    const body = await withResult(client, "first");
    const given = historyOf(body);
    for (let at = client === "chat" ? 2 : 1; at <= given.length; at++) {
      const key = body.input ? "input" : "messages";
      const longer = { ...body, [key]: given.toSpliced(at, 0, { role: "system", content: "Reminder." }) };
      // Between two calls it parts them into two turns, and no client does that.
      if (given[at]?.type === "function_call" && given[at - 1].type) continue;
      expect(JSON.stringify(historyOf(route(client, upstream, longer).sent))).toMatch(/Hello.*Reminder\./);
    }
  });
});

describe.each(TRANSLATED)("from %s to %s", (client, upstream) => {
  test("policy holds, and what was removed is counted", () => {
    const body = { ...CLIENTS[client].opening(["run"]), model: "other", MODEL: "other", store: true, n: 9 };
    body.tools.push({ type: "web_search_20250305", name: "web_search" });
    const remote = JSON.parse(
      JSON.stringify(IMAGES[client]).replace(URL, "https://example.test/a").replace(PIXELS, "https://example.test/a"),
    );
    historyOf(body).push({ role: "user", content: [remote] });
    const { sent, request } = route(client, upstream, body);
    expect(JSON.stringify(sent)).not.toMatch(/other|web_search|example\.test|"store":true|"n"/);
    expect(sent.model).toBe("pinned");
    const block = `block:${remote.type}`;
    expect(request.removed).toMatchObject({ "field:MODEL": 1, "tool:web_search_20250305": 1, [block]: 1 });
    expect(request.prompt.bound).toBeGreaterThan(JSON.stringify(sent).length);
  });

  test("a schema, a forced tool and an effort keep their meaning", () => {
    const schema = { type: "object", properties: { n: { const: 1 } }, $schema: "x" };
    const settings = {
      messages: {
        output_config: { effort: "low", format: { type: "json_schema", schema } },
        tool_choice: { type: "tool", name: "run", disable_parallel_tool_use: true },
      },
      chat: {
        reasoning_effort: "low",
        response_format: { type: "json_schema", json_schema: { name: "answer", schema } },
        tool_choice: { type: "function", function: { name: "run" } },
        parallel_tool_calls: false,
      },
      responses: {
        reasoning: { effort: "low" },
        text: { format: { type: "json_schema", name: "answer", schema } },
        tool_choice: { type: "function", name: "run" },
        parallel_tool_calls: false,
      },
    };
    const { sent } = route(client, upstream, { ...CLIENTS[client].opening(["run"]), ...settings[client] });
    expect(sent).toMatchObject(settings[upstream]);
    expect(sent.thinking).toBeUndefined();
  });

  test("names and ids that the target refuses are replaced, and turned back", async () => {
    const tools = ["a.b c", "a_b_c", "9lives", "x".repeat(90)];
    const chat = talk(client, upstream, { tools });
    const names = route(client, upstream, chat.body).sent.tools.map((tool) => (tool.function ?? tool).name);
    expect(names.filter((name) => /^[a-zA-Z_][\w-]{0,63}$/.test(name))).toHaveLength(4);
    const reply = await chat.reply({ tool_calls: names.map((name) => ({ name })) });
    expect(reply.calls.map(({ name }) => name)).toEqual(tools);
    chat.answer(reply);
    const odd = JSON.stringify(chat.body).replace(/(call|toolu)_t1_\d/g, `functions.run:${"0".repeat(70)}`);
    const sent = JSON.stringify(route(client, upstream, JSON.parse(odd)).sent);
    expect(sent).toMatch(/result 0.*result 1.*result 2.*result 3/);
    expect(sent).not.toMatch(/functions\.run|no result/);
  });

  test("a call with no result and a result with no call are both explained", async () => {
    const body = JSON.stringify(await withResult(client, "first")).replace(/(call|toolu)_t1_0/, "lost");
    expect(JSON.stringify(route(client, upstream, JSON.parse(body)).sent)).toMatch(
      /no result.*second.*earlier tool call.*first/,
    );
  });
});

test.each(NAMES)("empty and broken arguments in a Chat history go to %s as objects", async (upstream) => {
  const body = await withResult("chat", "first");
  const [first, second] = body.messages[2].tool_calls;
  [first.function.arguments, second.function.arguments] = ["", '{"q'];
  expect(JSON.stringify(route("chat", upstream, body).sent)).toMatch(/"(input|arguments)":"?\{}.*INVALID_JSON/);
});

test.each(NAMES)("arguments that hide a huge number of JSON values never go to %s", async (upstream) => {
  const body = await withResult("chat", "first");
  for (const call of body.messages[2].tool_calls) call.function.arguments = `{"q":[${"{},".repeat(150_000)}0]}`;
  expect(() => route("chat", upstream, body)).toThrow("too many JSON values");
});

test("cache breakpoints stand after the system prompt and the last two user turns", async () => {
  const chat = talk("responses", "messages");
  chat.answer(await chat.reply({ tool_calls: calls }));
  const { system, messages } = chat.answer(await chat.reply({ tool_calls: calls }));
  const marked = [system, ...messages.map(({ content }) => content)].map((blocks) => !!blocks.at(-1).cache_control);
  expect(marked).toEqual([true, false, false, true, false, true]);
});

test.each(["messages", "chat"])("Codex's freeform, namespaced and added tools work on %s", async (upstream) => {
  const format = { type: "grammar", syntax: "lark", definition: "start: PATCH" };
  const space = (name, ...tools) => ({ type: "namespace", name, tools });
  const tools = [
    space("functions", { type: "custom", name: "exec", format }),
    space("web", { type: "function", name: "open" }, { type: "web_search" }),
    { type: "tool_search", execution: "client" },
  ];
  const body = {
    input: [
      { type: "additional_tools", role: "developer", tools },
      { role: "developer", content: "Guide" },
      { role: "user", content: "Go" },
    ],
  };
  const tool_calls = [
    { name: "exec", input: 'text("é")\n' },
    { name: "web__open" },
    { name: "open" },
    { name: "tool_search", input: { query: "x" } },
  ];
  const { json } = UPSTREAMS[upstream].reply({ tool_calls }, { body: {}, usage: USAGE, id: "a" });
  const { sent, output } = await convert("responses", upstream, body, [JSON.stringify(json)]);
  const namesIn = ({ tools }) => tools.map((tool) => (tool.function ?? tool).name);
  expect(namesIn(sent)).toEqual(["exec", "web__open", "tool_search"]);
  expect(JSON.stringify(sent.tools)).toContain("start: PATCH");
  expect(JSON.stringify(sent.system ?? sent.messages[0])).toContain("Guide");
  const items = JSON.parse(output).output;
  const open = { type: "function_call", name: "open", namespace: "web", arguments: "{}" };
  const exec = { type: "custom_tool_call", name: "exec", namespace: "functions", input: 'text("é")\n' };
  expect(items).toMatchObject([
    exec,
    open,
    open,
    { type: "tool_search_call", execution: "client", arguments: { query: "x" } },
  ]);

  const found = { execution: "client", tools: [{ type: "function", name: "found" }] };
  const results = items.map(({ type, call_id }) =>
    type === "tool_search_call"
      ? { type: "tool_search_output", call_id, ...found }
      : { type: `${type}_output`, call_id, output: "ok" },
  );
  const next = route("responses", upstream, { input: [...body.input, ...items, ...results] }).sent;
  expect(namesIn(next).at(-1)).toBe("found");
  const [first] = next.messages.find(({ role }) => role === "assistant")[
    upstream === "chat" ? "tool_calls" : "content"
  ];
  expect(first.input ?? JSON.parse(first.function.arguments)).toEqual({ input: exec.input });
});

describe("a tool's schema", () => {
  const sentFor = (client, schema, upstreamModel) => {
    const body = CLIENTS[client].opening(["run"]);
    Object.assign(body.tools[0].function ?? body.tools[0], {
      [client === "messages" ? "input_schema" : "parameters"]: schema,
    });
    return route(client, "chat", body, { upstreamModel }).sent.tools[0].function.parameters;
  };
  const schema = {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    type: "object",
    additionalProperties: false,
    $defs: { node: { type: "object", properties: { next: { $ref: "#/$defs/node" } } } },
    properties: {
      const: { const: "x" },
      list: { type: "array", items: { oneOf: [{ type: "integer", exclusiveMinimum: 0 }, { type: "null" }] } },
      map: { type: ["object", "null"], propertyNames: { pattern: "a" } },
      level: { enum: [1, 2] },
      any: true,
      tree: { $ref: "#/$defs/node" },
      all: { allOf: [{ properties: { a: { type: "string", format: "uri" } } }, { required: ["a"] }] },
    },
    required: ["const", "missing"],
  };

  test.each(NAMES)("from %s is reduced for Gemini alone", (client) => {
    expect(sentFor(client, schema, "qwen")).toEqual(schema);
    expect(sentFor(client, schema, "gemini-3-pro")).toEqual({
      type: "object",
      properties: {
        const: { type: "string", enum: ["x"] },
        list: { type: "array", items: { type: "integer", minimum: 1, nullable: true } },
        map: { type: "object", nullable: true },
        level: { type: "number", description: "One of: [1,2]." },
        any: {},
        tree: { type: "object", properties: { next: { type: "object" } } },
        all: { type: "object", properties: { a: { type: "string" } }, required: ["a"] },
      },
      required: ["const"],
    });
  });

  test("whose references multiply stays small", () => {
    const level = (n) => ({
      properties: Object.fromEntries([..."abcdefgh"].map((key) => [key, { $ref: `#/$defs/d${n + 1}` }])),
    });
    const $defs = Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`d${n}`, level(n)]));
    expect(JSON.stringify(sentFor("chat", { ...level(0), $defs }, "gemini-3-pro")).length).toBeLessThan(2_000_000);
  });
});
