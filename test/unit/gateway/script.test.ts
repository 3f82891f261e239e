import { expect, test } from "vitest";
import { BODIES, eventsOf, openOn } from "./openai.js";

const name = "session_title";
const parameters = { type: "object", properties: { session_title: { type: "string" } } };

async function scripted(protocol, turns) {
  const opened = await openOn(protocol, { grant: { model: "scripted" } });
  opened.file("turns.yaml", JSON.stringify({ turns }));
  return opened;
}

test.each([
  ["messages", { name, input_schema: parameters }, { type: "tool", name }, { type: "any" }],
  ["chat", { type: "function", function: { name, parameters } }, { type: "function", function: { name } }, "required"],
  ["responses", { type: "function", name, parameters }, { type: "function", name }, "required"],
])("a %s request that forces a tool gets that call, and no scripted turn", async (protocol, tool, ...choices) => {
  const { send } = await scripted(protocol, [{ text: "First turn" }]);
  for (const tool_choice of choices) {
    const { text } = await send({ tools: [tool], tool_choice });
    expect(text.replaceAll("\\", "")).toContain('{"session_title":"Scripted"}');
    expect(text).not.toContain("First turn");
  }
  expect((await send({ tools: [tool] })).text).toContain("First turn");
});

test("a scripted call can be freeform and in a namespace, in a stream that a strict client reads", async () => {
  const call = { name: "exec", namespace: "functions", input: "text('hi')" };
  const { send } = await scripted("responses", [{ tool_calls: [call] }, { text: "Second turn" }]);
  const events = eventsOf((await send({ stream: true })).text);
  expect(events.map(({ sequence_number }) => sequence_number)).toEqual([...events.keys()]);
  const { item } = events.find(({ type }) => type === "response.output_item.done");
  expect(item).toMatchObject({ type: "custom_tool_call", ...call });
  expect(events.at(-1).response).toMatchObject({
    output: [item],
    usage: { input_tokens_details: { cached_tokens: 0 } },
  });

  const result = { type: "custom_tool_call_output", call_id: item.call_id, output: "hi" };
  expect((await send({ input: [...BODIES.responses.input, item, result] })).text).toContain("Second turn");
});
