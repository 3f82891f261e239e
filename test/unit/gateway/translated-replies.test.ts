import { describe, expect, test } from "vitest";
import { httpStatusError } from "../../../src/gateway/upstreams/errors.js";
import { BODIES, eventsOf } from "./openai.js";
import {
  CLIENTS,
  convert,
  data,
  delta,
  finish,
  fragment,
  NAMES,
  PAIRS,
  talk,
  UPSTREAMS,
  USAGE,
} from "./translating.js";

const [A, B] = ['{"q":"a"}', '{"q":"b"}'];
const run = (q) => ({ name: "run", input: { q } });
const read = { name: "read", input: {} };
const both = [run("a"), run("b")];
const more = (args, fields) => fragment(undefined, args, fields);
const at = (index, id) => ({ index, id });

const CHAT_CALLS = [
  [
    "interleaved fragments",
    both,
    fragment("run", "", at(0, "x")),
    fragment("run", "", at(1, "y")),
    more('{"q":', at(0)),
    more('{"q":', at(1)),
    more('"b"}', at(1)),
    more('"a"}', at(0)),
  ],
  [
    "fragments interleaved by id",
    both,
    fragment("run", '{"q":', at(0, "x")),
    fragment("run", "", at(1, "y")),
    more(B, { id: "y" }),
    more('"a"}', { id: "x" }),
  ],
  [
    "empty arguments",
    [read, read, read],
    fragment("read", "", at(0, "x")),
    fragment("read", null, at(1, "y")),
    fragment("read", "null", at(2, "z")),
  ],
  ["no ids", both, fragment("run", A, at(0)), fragment("run", B, at(1, ""))],
  ["one id for all", both, fragment("run", A, at(0, "x")), fragment("run", B, at(1, "x"))],
  ["one index for all", both, fragment("run", A, at(0, "x")), fragment("run", "", at(0, "y")), more(B, at(0))],
  ["no index", both, fragment("run", '{"q":', { id: "x" }), more('"a"}'), fragment("run", B, { id: "y" })],
  ["neither index nor id", [...both, read], fragment("run", A), fragment("run", ""), more(B), fragment("read", "")],
  ["two bare names", [read, { name: "run", input: {} }], fragment("read", ""), fragment("run", "")],
  ["indexes from 1", both, fragment("run", A, at(1, "x")), fragment("run", B, at(5, "y"))],
  ["a split name", [run("a")], fragment("r", "", at(0, "x")), fragment("un", "", at(0)), more(A, at(0))],
  ["a repeated name and id", [run("a")], fragment("run", '{"q":', at(0, "x")), fragment("run", '"a"}', at(0, "x"))],
  ["a new id on each fragment", [run("a")], fragment("run", '{"q":', at(0, "x")), fragment("", '"a"}', at(0, "y"))],
  ["the name last", [run("a")], more(A, at(0, "x")), fragment("run", "", at(0))],
  ["the whole call once more", [run("a")], fragment("run", A, at(0, "x")), fragment("run", A, at(0, "x"))],
  ["a placeholder first", [run("a")], fragment("run", "{}", at(0, "x")), more(A, at(0))],
  [
    "a nested object in its own fragment",
    [{ name: "run", input: { q: {} } }],
    fragment("run", '{"q":', at(0, "x")),
    more("{}", at(0)),
    more("}", at(0)),
  ],
  ["arguments as an object", [run("a")], fragment("run", { q: "a" }, at(0, "x"))],
  ["arguments encoded twice", [run("a")], fragment("run", JSON.stringify(A), at(0, "x"))],
  ["the old function_call", [run("a")], delta({ function_call: { name: "run", arguments: A } })],
  [
    "a finish after each call",
    both,
    fragment("run", A, at(0, "x")),
    delta({}, "tool_calls"),
    fragment("run", B, at(1, "y")),
  ],
];

describe.each(NAMES)("a %s client on a Chat server", (client) => {
  test.each(CHAT_CALLS)("gets whole calls from a stream with %s", async (_, calls, ...chunks) => {
    const chat = talk(client, "chat");
    const ids = [];
    for (const _turn of [1, 2]) {
      const reply = await chat.reply([delta({ role: "assistant", content: "" }), ...chunks, ...finish("stop")]);
      expect(reply.calls.map(({ name, input }) => ({ name, input }))).toEqual(calls);
      expect(reply.stop).toBe("calls");
      expect(reply.output).not.toMatch(/"type":"(output_)?text"/);
      ids.push(...reply.calls.map(({ id }) => id));
      const results = chat.answer(reply).messages.filter(({ role }) => role === "tool");
      expect(results.map(({ tool_call_id }) => tool_call_id)).toEqual(ids);
    }
    expect(new Set(ids).size).toBe(calls.length * 2);
  });

  test("gets the same repairs in a reply that is not streamed", async () => {
    const tool_calls = [
      { function: { name: "read", arguments: "" } },
      { function: { name: "run", arguments: { q: "a" } } },
    ];
    const body = JSON.stringify({ choices: [{ message: { content: null, tool_calls }, finish_reason: "stop" }] });
    const reply = await talk(client, "chat", { stream: false }).reply([body]);
    expect(reply).toMatchObject({ calls: [read, run("a")], stop: "calls" });
    expect(reply.tokens[0]).toBeGreaterThan(0);
  });

  test("gets text that comes within and after a call", async () => {
    const chat = talk(client, "chat");
    const chunks = [
      fragment("run", '{"q":', at(0, "x")),
      delta({ content: "In" }),
      more('"a"}', at(0)),
      delta({ content: " after" }),
    ];
    const reply = await chat.reply([...chunks, ...finish()]);
    expect(reply).toMatchObject({ text: "In after", calls: [run("a")], stop: "calls" });
    expect(chat.answer(reply).messages.at(-1)).toMatchObject({ role: "tool", tool_call_id: "x" });
  });

  test.each(
    ['{"q":"a', "[1]", `{"q":${"[".repeat(20_000)}${"]".repeat(20_000)}}`].map((text) => [text.slice(0, 9), text]),
  )("is shown the broken arguments %s", async (_, text) => {
    const { output } = await convert(client, "chat", BODIES[client], [fragment("run", text, at(0, "x")), ...finish()]);
    expect(output).toContain(client === "messages" ? JSON.stringify({ INVALID_JSON: text }) : JSON.stringify(text));
  });

  test.each([
    ["length", "length"],
    ["content_filter", "filter"],
  ])("gets no half call when the reply stops for %s", async (reason, stop) => {
    const chunks = [fragment("run", A, at(0, "x")), fragment("run", '{"q":"', at(1, "y")), ...finish(reason)];
    const { output } = await convert(client, "chat", BODIES[client], chunks);
    expect(CLIENTS[client].view(JSON.parse(output))).toMatchObject({ calls: [run("a")], stop });
  });

  test.each([[["reasoning"]], [["reasoning_content"]], [["reasoning_content", "reasoning"]]])(
    "gets reasoning from %j, which goes back there",
    async (fields) => {
      const chat = talk(client, "chat", { stream: false });
      const thought = (text) => delta(Object.fromEntries(fields.map((field) => [field, text])));
      const reply = await chat.reply([thought("Hm"), thought(", yes."), fragment("run", A, at(0, "x")), ...finish()]);
      expect(chat.answer(reply).messages[2][fields[0]]).toBe("Hm, yes.");
    },
  );

  const usage = { prompt_tokens: 132, completion_tokens: 47, prompt_tokens_details: { cached_tokens: 100 } };
  const counted = (choice, counts = usage) => data({ choices: choice ? [choice] : [], usage: counts });
  const [hi, stop, done] = [delta({ content: "Hi" }), ...finish()];
  test.each([
    ["after the finish", hi, stop, counted(), done],
    ["beside the finish, with no [DONE]", hi, counted({ delta: {}, finish_reason: "stop" })],
    [
      "on every chunk",
      counted({ delta: { content: "Hi" } }, { ...usage, completion_tokens: 1 }),
      counted({ delta: {} }),
      stop,
      done,
    ],
    ["with null choices and no last blank line", hi, stop, data({ choices: null, usage }).trim()],
  ])("gets usage that comes %s", async (_, ...chunks) => {
    const reply = await talk(client, "chat").reply(chunks);
    expect(reply).toMatchObject({
      text: "Hi",
      tokens: [132, 47],
      reading: { reported: { cache_read_tokens: 100 }, final: true },
    });
  });

  test("is told of a call that has no name", async () => {
    await expect(talk(client, "chat").reply([more(A, at(0, "x")), ...finish()])).rejects.toThrow("has no name");
  });
});

describe.each(PAIRS)("a %s client on a %s server", (client, upstream) => {
  const turn = { thinking: "Hm.", text: "Hi é", tool_calls: [run("a"), read] };
  const { json, events } = UPSTREAMS[upstream].reply(turn, {
    body: { stream_options: { include_usage: true } },
    usage: USAGE,
    id: "a",
  });
  const stream = events.join("");

  test.each([
    ["JSON for a streamed request", true, ` \n${JSON.stringify(json, null, 1)}`],
    ["a stream for a request that wants none", false, stream],
    ["CR line ends", true, stream.replaceAll("\n", "\r")],
    ["a byte order mark and no last blank line", true, `\ufeff${stream.trim()}`],
    ["data over several lines", true, stream.replaceAll("data: {", "data: {\ndata:")],
    [
      "comments, ids and no space",
      true,
      stream.replaceAll("\n\n", "\nid: 1\n\n: ping\n\n").replaceAll("data: ", "data:"),
    ],
  ])("reads %s", async (_, streamed, text) => {
    const reply = await talk(client, upstream, { stream: streamed }).reply([text]);
    expect(reply).toMatchObject({ text: "Hi é", calls: turn.tool_calls, stop: "calls", tokens: [132, 47] });
    expect(reply.reading).toMatchObject({ reported: USAGE, final: true });
  });

  const failure = {
    messages: { type: "error", error: { message: "Gone" } },
    chat: { error: { message: "Gone" } },
    responses: { type: "response.failed", response: { error: { message: "Gone" } } },
  }[upstream];
  test.each([
    ["an error event", "Gone", [...events.slice(0, 4), data(failure), ...events.slice(4)]],
    ["half an event", "ended early", [...events.slice(0, 4), events[4].slice(0, -9)]],
    ["an error as JSON", "Gone", ['{"error":{"message":"Gone"}}']],
    ["a web page", "Gone", ["<html>Gone</html>"]],
    ["nothing", "ended early", []],
  ])("gets an error for %s after status 200", async (_, said, chunks) => {
    await expect(talk(client, upstream).reply(chunks)).rejects.toThrow(said);
  });
});

describe.each(["messages", "chat"])("a %s client on a Responses server", (client) => {
  const turn = { text: "Hi", tool_calls: both };
  const { events } = UPSTREAMS.responses.reply(turn, { body: {}, usage: USAGE, id: "a" });
  const emptied = (list) => list.map((event) => event.replace(/"output":\[.*],"usage"/, '"output":[],"usage"'));
  test.each([
    ["only the last event", events.slice(-1)],
    ["only whole items", emptied(events.filter((event) => /output_item\.done|response\.completed/.test(event)))],
    ["no whole items", events.filter((event) => !event.includes("output_item.done"))],
    ["only deltas", emptied(events.filter((event) => !event.includes(".done")))],
  ])("gets all once from a stream with %s", async (_, chunks) => {
    expect(await talk(client, "responses").reply(chunks)).toMatchObject({ text: "Hi", calls: both, stop: "calls" });
  });
});

test("each Messages block has one start and one stop, and no delta after it", async () => {
  const [, , ...chunks] = CHAT_CALLS[0];
  const { output } = await talk("messages", "chat").reply([delta({ content: "Hi" }), ...chunks, ...finish()]);
  const blocks = [0, 1, 2].flatMap((index) =>
    ["start", "delta", "stop"].map((step) => `content_block_${step}${index}`),
  );
  const seen = eventsOf(output).map(({ type, index = "" }) => type + index);
  expect(seen).toEqual(["message_start", ...blocks, "message_delta", "message_stop"]);
});

test("Codex gets every item announced, filled and closed, in numbered events", async () => {
  const { output } = await talk("responses", "chat").reply([delta({ content: "Hi" }), fragment("run", A), ...finish()]);
  const events = eventsOf(output);
  const expected = `created in_progress output_item.added content_part.added output_text.delta output_text.done
    content_part.done output_item.done output_item.added function_call_arguments.delta function_call_arguments.done
    output_item.done completed`.split(/\s+/);
  expect(events).toMatchObject(
    expected.map((type, sequence_number) => ({ type: `response.${type}`, sequence_number })),
  );
  expect(events.at(-1).response).toMatchObject({
    id: events[0].response.id,
    output: [events[7].item, events[11].item],
  });
});

test.each([
  "This model's maximum context length is 8192 tokens",
  "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
  "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
  "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
  "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
  "the input length exceeds the context length",
  "the request exceeds the available context size, try increasing it",
  "Input is too long for requested model.",
  "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
  "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).",
  "The number of tokens to keep from the initial prompt is greater than the context length",
  "prompt token count of 9000 exceeds the limit of 8192",
  "Range of input length should be [1, 129024]",
  "Prompt exceeds max length",
  "invalid params, context window exceeds limit",
])("an overflow is known by the words %j", (message) => {
  const failure = httpStatusError("m", { status: 400, headers: {} }, JSON.stringify([{ error: { message } }]));
  expect(failure).toMatchObject({ reason: "overflow", message });
});
