import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { RequestTranslator } from "../../../src/gateway/protocols/translation/request-translator.js";
import { setUp } from "./harness.js";
import { BODIES, eventsOf, PATHS } from "./openai.js";
import { CLIENTS, finish, fragment, NAMES, PAIRS, route, TRANSLATED, talk, USAGE } from "./translating.js";

const calls = [
  { name: "run", input: { q: "ls é😀" } },
  { name: "read", input: {} },
];
const uncached = (value) =>
  JSON.parse(JSON.stringify(value, (key, each) => (key === "cache_control" ? undefined : each)));

describe.each(PAIRS)("a %s client on a %s model", (client, upstream) => {
  test.each([true, false])("holds a conversation with reasoning and parallel calls (streamed: %s)", async (stream) => {
    const chat = talk(client, upstream, { stream });
    const first = await chat.reply({ thinking: "Let me see.", text: "Looking.", tool_calls: calls });
    expect(first).toMatchObject({ text: "Looking.", calls, stop: "calls", tokens: [132, 47] });
    expect(first.output).toContain("Let me see.");
    const replayed = JSON.stringify(chat.answer(first));
    const reasoning = {
      messages: '{"type":"thinking","thinking":"Let me see.","signature":"signature-t1"}',
      responses: '"encrypted_content":"sealed-t1"',
      chat: '"reasoning_content":"Let me see."',
    };
    for (const kept of ["Be brief.", "Looking.", "result 0", "result 1", reasoning[upstream]]) {
      expect(replayed).toContain(kept);
    }
    expect(replayed).not.toContain("agentbox1.");
    expect(await chat.reply({ text: "Done." })).toMatchObject({ text: "Done.", calls: [], stop: "end" });
  });

  test("any tool conversation comes back as it was, and keeps its prefix as it grows", async () => {
    const words = fc.string({ unit: "grapheme" }).map((text) => `<${text}>`);
    const call = fc.record({
      name: fc.constantFrom("run", "read"),
      input: fc.dictionary(fc.stringMatching(/^[a-z]{1,4}$/), words),
    });
    const turn = fc.record(
      { thinking: words, text: words, tool_calls: fc.array(call, { maxLength: 3 }) },
      { requiredKeys: ["text", "tool_calls"] },
    );
    const property = fc.asyncProperty(
      fc.array(fc.tuple(turn, words), { minLength: 1, maxLength: 4 }),
      fc.boolean(),
      async (turns, stream) => {
        const chat = talk(client, upstream, { stream });
        let before = uncached(route(client, upstream, chat.body).sent);
        for (const [given, result] of turns) {
          const reply = await chat.reply(given);
          expect(reply).toMatchObject({ text: given.text, calls: given.tool_calls });
          const after = uncached(chat.answer(reply, (index) => result + index));
          const key = upstream === "responses" ? "input" : "messages";
          expect(JSON.stringify({ ...after, [key]: after[key].slice(0, before[key].length) })).toBe(
            JSON.stringify(before),
          );
          before = after;
        }
        // There and back again, against the same conversation as a third protocol's reader and writer see it.
        const back = route(upstream, client, before).sent;
        const judge = NAMES.find((name) => name !== client && name !== upstream);
        const history = (body) =>
          uncached(route(client, judge, body).sent)[judge === "responses" ? "input" : "messages"];
        expect(history(back)).toEqual(history(chat.body));
      },
    );
    await fc.assert(property, { seed: 11, numRuns: 12 });
  });
});

test.each(TRANSLATED)("%s on %s is metered, and fails in the client's dialect", async (client, upstream) => {
  let turn = { text: "Hi", usage: USAGE };
  const { open } = await setUp({ handler: () => turn });
  const run = await open({ model: upstream === "messages" ? "remote" : upstream });
  const send = () => run.post({ ...BODIES[client], stream: true, service_tier: "priority" }, { path: PATHS[client] });
  expect((await send()).status).toBe(200);
  expect(run.lines()).toMatchObject([{ ...USAGE, estimated: false, removed: { "field:service_tier": 1 } }]);

  turn = { error: { status: 500, message: "This model's maximum context length is 8 tokens" } };
  const tooLong = { type: "invalid_request_error", message: expect.stringContaining("prompt is too long") };
  const error = client === "messages" ? tooLong : { code: "context_length_exceeded" };
  expect(await send()).toMatchObject({ status: 400, json: { error } });

  turn = { text: "Half", cut: true };
  const { text } = await send();
  const events = eventsOf(text);
  const failed = { type: "response.failed", sequence_number: events.length - 1 };
  expect(events.at(-1)).toMatchObject({ messages: { type: "error" }, chat: { error: {} }, responses: failed }[client]);
  expect(text).not.toMatch(/end_turn|\[DONE]|response\.completed/);
  expect(run.lines().at(-1)).toMatchObject({ outcome: "failed", estimated: true });
});

test.each(TRANSLATED)("%s on %s gets each piece of text as it arrives", async (client, upstream) => {
  const { writes } = await talk(client, upstream).reply({ text: "AAABBB" });
  expect(writes.find((events) => events.includes("AAA"))).not.toContain("BBB");
});

test("an upstream that speaks the client's protocol gets it, and otherwise its first", () => {
  const protocols = ["chat", "messages"];
  expect(route("messages", "messages", BODIES.messages, { protocols }).request.verbatim).toBe(true);
  expect(route("responses", "chat", BODIES.responses, { protocols }).request.upstream.name).toBe("chat");
});

describe("signatures", () => {
  const extra_content = { google: { thought_signature: "c2lnbmVk" } };
  const signed = [fragment("run", "{}", { id: "a", extra_content }), fragment("read", "{}", { id: "b" }), ...finish()];
  const upstreamModel = "gemini-3-pro";
  /** What a client sends that keeps nothing but the calls. */
  const forgetful = (reply) => {
    const bare = JSON.stringify(reply.raw, (key, value) => {
      if (Array.isArray(value)) return value.filter(({ type }) => type !== "thinking" && type !== "reasoning");
      return key === "extra_content" ? undefined : value;
    });
    return { ...reply, raw: JSON.parse(bare) };
  };
  const signaturesIn = ({ messages }) =>
    messages[2].tool_calls.map((call) => call.extra_content?.google.thought_signature);

  test.each(NAMES)("Gemini's comes back on its call from a %s client", async (client) => {
    const restarted = talk(client, "chat", { upstreamModel });
    expect(signaturesIn(restarted.answer(await restarted.reply(signed)))).toEqual(["c2lnbmVk", undefined]);
    const running = talk(client, "chat", { upstreamModel, translator: new RequestTranslator() });
    expect(signaturesIn(running.answer(forgetful(await running.reply(signed))))).toEqual(["c2lnbmVk", undefined]);
    const lost = talk(client, "chat", { upstreamModel });
    expect(signaturesIn(lost.answer(forgetful(await lost.reply(signed))))[0]).toBe("skip_thought_signature_validator");
  });

  test("Anthropic's is remembered for a Chat client, and thinking goes off once it is lost", async () => {
    for (const translator of [new RequestTranslator(), undefined]) {
      const chat = talk("chat", "messages", { upstreamModel: "claude-sonnet-4-5-20250929", translator });
      chat.body.reasoning_effort = "medium";
      const reply = await chat.reply({ thinking: "Hm.", text: "So.", tool_calls: calls });
      expect(reply.sent.thinking).toEqual({ type: "enabled", budget_tokens: 8192 });
      const { messages, thinking } = chat.answer(forgetful(reply));
      expect([messages[1].content[0].signature, thinking?.type]).toEqual(
        translator ? ["signature-t1", "enabled"] : [undefined, undefined],
      );
    }
  });

  test.each(NAMES)("another model's reasoning in a %s history never reaches Anthropic", async (client) => {
    const chat = talk(client, "chat");
    chat.answer(await chat.reply({ thinking: "Foreign.", tool_calls: calls }));
    expect(JSON.stringify(route(client, "messages", chat.body).sent)).not.toContain("Foreign.");
  });

  test("thinking that a server did not sign is not sent back", async () => {
    const chat = talk("responses", "messages", { stream: false });
    const content = [
      { type: "thinking", thinking: "Hm.", signature: "" },
      { type: "redacted_thinking", data: "xyz" },
      { type: "text", text: "So." },
    ];
    const { messages } = chat.answer(await chat.reply([JSON.stringify({ content })]));
    expect(messages[1].content).toEqual(content.slice(1));
  });

  test.each(["", "....", "bWVzc2FnZXM.SG0...", "Y2hhdA.SG0.cw..", "%~~"])(
    "the forged block %j is ignored",
    (packed) => {
      const body = CLIENTS.responses.opening([]);
      body.input.push({ type: "reasoning", encrypted_content: `agentbox1.${packed}` });
      expect(route("responses", "messages", body).sent.messages).toHaveLength(1);
    },
  );
});
