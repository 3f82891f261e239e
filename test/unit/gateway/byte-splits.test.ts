import fc from "fast-check";
import { expect, test } from "vitest";
import { messages } from "../../../src/gateway/protocols/messages/index.js";
import { relay } from "../../../src/gateway/runs/relay.js";
import { messages as upstream } from "../../support/upstream-messages.js";
import { KEY } from "./harness.js";

const usage = { input_tokens: 27, cache_read_tokens: 100, cache_write_tokens: 5, output_tokens: 47 };

test("any split of the upstream's bytes gives the same output and usage", async () => {
  const words = fc.string({ unit: "grapheme" });
  const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  const property = fc.asyncProperty(words, fc.constantFrom("\n", "\r\n"), sizes, async (text, lineEnd, steps) => {
    const turn = { thinking: KEY, text: `é😀${text}`, tool_calls: [{ name: "Bash", input: { text } }] };
    const sent = upstream.reply(turn, { body: {}, usage, id: KEY }).events.join("").replaceAll("\n", lineEnd);
    const bytes = Buffer.from(sent);
    const body = [];
    for (let at = 0; at < bytes.length; at += body.at(-1).length) {
      body.push(bytes.subarray(at, at + steps[body.length % steps.length]));
    }
    const received = [];
    const meter = messages.createMeter();
    const responder = { sendEvents: (events) => received.push(events) };
    await relay("m", { status: 200, headers: {}, body, key: KEY }, { meter, responder, stream: true });
    expect(received.join("")).toBe(sent.replaceAll(KEY, "[redacted]"));
    expect(meter.reading).toMatchObject({ reported: usage, final: true, ended: true });
  });
  await fc.assert(property, { seed: 7, numRuns: 200 });
});

test.each([
  ["only output in the last event", { input_tokens: 53 }, { output_tokens: 9 }],
  ["a guess in the first event", { input_tokens: 1 }, { input_tokens: 53, output_tokens: 9 }],
  ["null in the last event", { input_tokens: 53 }, { input_tokens: null, output_tokens: 9 }],
  ["zero in the last event", { input_tokens: 53 }, { input_tokens: 0, output_tokens: 9 }],
  ["a negative count", { input_tokens: 53 }, { input_tokens: -1, output_tokens: 9 }],
])("usage is read from a stream with %s", (_, first, last) => {
  const meter = messages.createMeter();
  meter.readEvent(JSON.stringify({ type: "message_start", message: { usage: first } }));
  meter.readEvent(JSON.stringify({ type: "message_delta", usage: last }));
  expect(meter.reading).toMatchObject({ reported: { input_tokens: 53, output_tokens: 9 }, final: true });
});
