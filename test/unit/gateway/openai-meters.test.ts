import { expect, test } from "vitest";
import { chatProtocol } from "../../../src/gateway/protocols/chat/chat-protocol.js";
import { OutputLimitMeter } from "../../../src/gateway/protocols/output-limit-meter.js";
import { responsesProtocol } from "../../../src/gateway/protocols/responses/responses-protocol.js";

function readingOf(protocol, events) {
  const meter = protocol.createMeter();
  for (const event of events) meter.readEvent(typeof event === "string" ? event : JSON.stringify(event));
  return meter.reading;
}

const usage = { prompt_tokens: 50, completion_tokens: 9 };
const [going, finish] = [null, "stop"].map((finish_reason) => ({ choices: [{ delta: {}, finish_reason }] }));
const counted = { reported: { input_tokens: 50, output_tokens: 9 }, final: true, ended: true };
const failure = { error: expect.stringContaining("Boom") };

test.each([
  ["usage beside the finish, and no [DONE]", [{ ...finish, usage }], counted],
  ["a running count", [{ ...going, usage }, finish, "[DONE]"], counted],
  ["a running count and no end", [{ ...going, usage }], { final: false, ended: false }],
  ["no usage", [finish, "[DONE]"], { final: false, ended: true }],
  [
    "reasoning only in the total",
    [finish, { usage: { ...usage, total_tokens: 80 } }],
    { reported: { output_tokens: 30 } },
  ],
  [
    "more cached than input",
    [finish, { usage: { ...usage, prompt_tokens_details: { cached_tokens: 70 } } }],
    { reported: { input_tokens: 0, cache_read_tokens: 50 } },
  ],
  ["an error chunk", [going, { error: { message: "Boom" } }], failure],
  ["a flat error chunk", [{ object: "error", message: "Boom" }], failure],
])("a Chat stream with %s is read", (_, events, expected) => {
  expect(readingOf(chatProtocol, events)).toMatchObject(expected);
});

function isCutOff(delta, chunks, finish_reason = null) {
  const meter = new OutputLimitMeter(chatProtocol.createMeter(), 4000);
  const data = JSON.stringify({ choices: [{ delta, finish_reason }] });
  for (let sent = 0; sent < chunks && !meter.exceeded; sent++) meter.readEvent(data);
  return meter.exceeded;
}

const word = "word ";
const details = [{ type: "reasoning.text", format: "unknown", text: word }];
const call = { index: 0, id: "call_0123456789", type: "function", function: { name: "write_file", arguments: word } };

test.each([
  ["the role", { role: "assistant", content: word }],
  ["a call's id and name", { tool_calls: [call] }],
  ["its reasoning in three fields", { reasoning: word, reasoning_content: word, reasoning_details: details }],
  ["the type of its reasoning", { reasoning_details: details }],
])("a Chat stream that repeats %s in each chunk is cut off only past its limit", (_, delta) => {
  expect(readingOf(chatProtocol, [{ choices: [{ delta }] }]).outputBytes).toBe(word.length);
  expect([isCutOff(delta, 4000), isCutOff(delta, 9000)]).toEqual([false, true]);
});

test("a Chat stream that finishes after each fragment is still held to its limit", () => {
  expect([4000, 9000].map((chunks) => isCutOff({ content: word }, chunks, "stop"))).toEqual([false, true]);
});

test.each([
  ["no choice", []],
  ["a choice that ended in an error", [{ message: { content: "Half" }, finish_reason: "error" }]],
  ["an error in its choice", [{ message: { content: "" }, error: { message: "Boom" } }]],
])("a Chat body with %s is a failure", (_, choices) => {
  const meter = chatProtocol.createMeter();
  meter.readBody(JSON.stringify({ choices }));
  expect(meter.reading).toMatchObject({ ended: false, error: expect.any(String) });
});

const counts = { input_tokens: 50, output_tokens: 9 };

test.each([
  ["an incomplete response", [{ type: "response.incomplete", response: { usage: counts } }], counted],
  ["no usage", [{ type: "response.completed", response: { usage: null } }], { final: false, ended: true }],
  ["only whole items", [{ type: "response.output_item.done", item: { input: "12345" } }], { outputBytes: 5 }],
  [
    "a failure that has usage",
    [{ type: "response.failed", response: { error: { message: "Boom" }, usage: counts } }],
    { ...counted, ended: false, ...failure },
  ],
  ["an error event", [{ type: "error", message: "Boom" }], failure],
])("a Responses stream with %s is read", (_, events, expected) => {
  expect(readingOf(responsesProtocol, events)).toMatchObject(expected);
});
