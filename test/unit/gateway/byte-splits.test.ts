import fc from "fast-check";
import { expect, test } from "vitest";
import { messagesProtocol } from "../../../src/gateway/protocols/messages/messages-protocol.js";
import { KEY } from "./harness.js";
import { BODIES } from "./openai.js";
import { convert, PAIRS, UPSTREAMS, USAGE } from "./translating.js";

/** Each reply gets an id and a time of its own. */
const steady = (output) => output.replace(/(?<=msg_|resp_|chatcmpl-|rs_|fc_)\w{16}|(?<="created(_at)?":)\d+/g, "");

test.each(PAIRS)("to %s from %s, any split of the bytes gives the same output and usage", async (client, upstream) => {
  const words = fc.string({ unit: "grapheme" });
  const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  const property = fc.asyncProperty(words, fc.constantFrom("\n", "\r\n", "\r"), sizes, async (text, lineEnd, steps) => {
    const turn = { thinking: KEY, text: `é😀${text}`, tool_calls: [{ name: "Bash", input: { text } }] };
    const asked = { stream_options: { include_usage: true } };
    const sent = UPSTREAMS[upstream].reply(turn, { body: asked, usage: USAGE, id: "a" }).events.join("");
    const bytes = Buffer.from(sent.replaceAll("\n", lineEnd));
    const chunks = [];
    for (let at = 0; at < bytes.length; at += chunks.at(-1).length) {
      chunks.push(bytes.subarray(at, at + steps[chunks.length % steps.length]));
    }
    const body = { ...BODIES[client], stream: true };
    const [whole, split] = [
      await convert(client, upstream, body, [sent]),
      await convert(client, upstream, body, chunks),
    ];
    expect(steady(split.output)).toBe(steady(whole.output));
    expect(split.output).not.toContain(KEY);
    if (client === upstream && client !== "chat") expect(split.output).toBe(sent.replaceAll(KEY, "[redacted]"));
    expect(split.reading).toMatchObject({ reported: USAGE, final: true, ended: true });
  });
  await fc.assert(property, { seed: 7, numRuns: 40 });
});

test.each([
  ["only output in the last event", { input_tokens: 53 }, { output_tokens: 9 }],
  ["a guess in the first event", { input_tokens: 1 }, { input_tokens: 53, output_tokens: 9 }],
  ["null in the last event", { input_tokens: 53 }, { input_tokens: null, output_tokens: 9 }],
  ["zero in the last event", { input_tokens: 53 }, { input_tokens: 0, output_tokens: 9 }],
  ["a negative count", { input_tokens: 53 }, { input_tokens: -1, output_tokens: 9 }],
])("usage is read from a stream with %s", (_, first, last) => {
  const meter = messagesProtocol.createMeter();
  meter.readEvent(JSON.stringify({ type: "message_start", message: { usage: first } }));
  meter.readEvent(JSON.stringify({ type: "message_delta", usage: last }));
  expect(meter.reading).toMatchObject({ reported: { input_tokens: 53, output_tokens: 9 }, final: true });
});
