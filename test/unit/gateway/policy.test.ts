import { expect, test } from "vitest";
import { ask, setUp } from "./harness.js";

const cache_control = { type: "ephemeral", ttl: "1h" };
const bash = { name: "Bash", description: "Runs.", input_schema: { type: "object", properties: { url: true } } };
const call = { type: "tool_use", id: "t1", name: "Bash", input: { source: { type: "url", url: "kept" } } };
const text = (words) => ({ type: "text", text: words });
const result = (content) => ({ type: "tool_result", tool_use_id: "t1", content });
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const system = (content) => ({ role: "system", content });

async function sender() {
  const { open, upstream } = await setUp();
  const run = await open();
  const send = async (body, headers) => {
    expect(await run.post(body, { headers })).toMatchObject({ status: 200 });
    return upstream.requests.at(-1);
  };
  return { run, send };
}

test("what Claude Code sends to a Claude model arrives unchanged, but for the model", async () => {
  const { run, send } = await sender();
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: "iVBORw0K" } };
  const thoughts = [
    { type: "thinking", thinking: "", signature: "c2ln" },
    { type: "redacted_thinking", data: "cmVk" },
  ];
  const body = ask({
    stream: true,
    system: [{ ...text("Be brief."), cache_control }],
    tools: [bash, { type: "text_editor_20250728", name: "edit", cache_control }],
    messages: [
      user("Go"),
      assistant([...thoughts, call]),
      user([{ ...result([text("é😀"), image]), is_error: false, cache_control }]),
    ],
    metadata: { user_id: "u" },
    thinking: { type: "adaptive", display: "omitted" },
    output_config: { effort: "high", format: { type: "json_schema", schema: { type: "object" } } },
    context_management: { edits: [{ type: "clear_thinking_20251015", keep: "all" }] },
  });
  const betas = "claude-code-20250219,interleaved-thinking-2025-05-14,effort-2025-11-24";
  const seen = await send(body, { "anthropic-beta": betas });
  expect(seen.body).toEqual({ ...body, model: "pinned" });
  expect(seen.headers["anthropic-beta"]).toBe(betas);
  expect(run.lines()[0].removed).toBeUndefined();
});

test("nothing that switches model, fetches or runs gets through, at any depth or in any case", async () => {
  const { run, send } = await sender();
  const url = { type: "image", source: { type: "url", url: "BAD" } };
  const disguised = { type: "image", source: { type: "base64", media_type: "image/png", data: "http://BAD" } };
  const nested = { type: "document", source: { type: "content", content: [url, text("inner")] } };
  const seen = await send(
    ask({
      model: "BAD",
      MODEL: "BAD",
      "max_to\u212Aens": "BAD",
      mcp_servers: ["BAD"],
      fallbacks: ["BAD"],
      context_management: { edits: [{ type: "compact_20260112", instructions: "BAD" }] },
      tools: [
        { type: "web_search_20250305", name: "BAD", input_schema: {} },
        { type: "constructor", name: "BAD" },
        { ...bash, Type: "BAD", allowed_callers: ["BAD"] },
      ],
      tool_choice: { type: "tool", name: "BAD" },
      messages: [
        user([url, disguised, { type: "tool_addition", tool: "BAD" }, null]),
        assistant([{ type: "server_tool_use", name: "BAD" }, call]),
        user([result([url, nested, { type: "document", source: { type: "file", file_id: "BAD" } }])]),
        system([url]),
      ],
    }),
    { "anthropic-beta": "mcp-client-BAD, effort-2025-11-24", "x-extra": "BAD" },
  );
  expect(JSON.stringify(seen)).not.toContain("BAD");
  expect(JSON.stringify(seen)).toContain("inner");
  expect(seen.body.tools).toEqual([bash]);
  expect(run.lines()[0].removed).toMatchObject({ "tool:web_search_20250305": 1, "block:image": 5, "field:MODEL": 1 });
});

test("system messages join a user turn, and never part a call from its result", async () => {
  const { send } = await sender();
  const messages = [user("Go"), system("A"), assistant([call]), system("B"), user([result("ok")]), system([text("C")])];
  expect((await send(ask({ messages }))).body.messages).toEqual([
    user([text("Go"), text("A")]),
    assistant([call]),
    user([result("ok"), text("B"), text("C")]),
  ]);
});

test("a longer conversation keeps the bytes of the shorter one, whatever the order of its keys", async () => {
  const { send } = await sender();
  const first = await send(ask({ tools: [bash], messages: [user([text("Go")]), system("A")] }));
  const reordered = { content: [{ text: "Go", type: "text" }], role: "user" };
  const messages = [reordered, system("A"), assistant([call]), user([result("ok")])];
  const second = await send({ messages, max_tokens: 7, tools: [bash] });
  const [prefix] = JSON.stringify(first.body).split('],"max_tokens"');
  expect(JSON.stringify(second.body).slice(0, prefix.length)).toBe(prefix);
});
