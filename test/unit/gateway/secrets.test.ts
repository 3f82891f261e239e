import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { SecretMatcher } from "../../../src/gateway/upstreams/redact-secrets.js";
import { redactBodyStream } from "../../../src/gateway/upstreams/reply-body.js";
import { ask, KEY, setUp } from "./harness.js";
import { eventsOf, openOn } from "./openai.js";

const secrets = new SecretMatcher([KEY]);
const escaped = (text, prefix) => text.replace(/./g, (char) => prefix + char.charCodeAt(0).toString(16));
const SPELLINGS = [KEY, KEY.replace("/", "\\/"), encodeURIComponent(KEY), escaped(KEY, "\\u00"), escaped(KEY, "%")];
const SHAPES = [
  [(text, index) => ({ index, delta: { type: "input_json_delta", partial_json: text } }), (e) => e.delta.partial_json],
  [
    (text, index) => ({ choices: [{ index: 0, delta: { tool_calls: [{ index, function: { arguments: text } }] } }] }),
    (event) => event.choices[0].delta.tool_calls[0].function.arguments,
  ],
  [(delta, output_index) => ({ output_index, delta }), (event) => event.delta],
];

function cut(whole, sizes) {
  const pieces = [];
  for (let at = 0; at < whole.length; at += pieces.at(-1).length) {
    pieces.push(whole.slice(at, at + sizes[pieces.length % sizes.length]));
  }
  return pieces;
}

async function filtered(stream, sizes) {
  let out = "";
  for await (const chunk of redactBodyStream(cut(Buffer.from(stream), sizes), secrets)) out += chunk;
  return out;
}

const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
const data = (event) => `data: ${JSON.stringify(event)}\n\n`;

test("a key is removed in any spelling, however deltas and chunks cut it and other calls interleave", async () => {
  const inputs = [fc.constantFrom(...SPELLINGS), fc.constantFrom(...SHAPES), sizes, sizes];
  const property = fc.asyncProperty(...inputs, async (spelling, [write, read], deltas, chunks) => {
    const pieces = cut(`é sk-${spelling} and ${spelling}.`, deltas);
    const stream = pieces.map((piece) => data(write(piece, 0)) + data(write("other", 1))).join("");
    const texts = eventsOf(await filtered(stream, chunks)).map(read);
    const own = texts.filter((_, at) => at % 2 === 0).join("");
    // Up to two characters may have left before they looked like a key.
    expect(own).toMatch(/^é sk-.{0,2}\[redacted] and .{0,2}\[redacted]\.$/);
    expect(texts.filter((_, at) => at % 2 === 1)).toEqual(pieces.map(() => "other"));
  });
  await fc.assert(property, { seed: 5, numRuns: 150 });
});

test("what only begins like a key keeps its bytes, and so does a body that is no stream", async () => {
  const [[write]] = SHAPES;
  const near = cut(`task-${KEY.slice(0, -1)}! \\u00 100% ${KEY.slice(0, 9)}`, [3]);
  const stream = near.map((piece) => `event: x\ndata:${JSON.stringify(write(piece, 0))}\n\n`).join("");
  for (const body of [stream, '{\n\n "text": "é"}\n', "data: cut\n", ""]) expect(await filtered(body, [7])).toBe(body);
});

test.each(["chat", "responses"])("a key that a %s model repeats does not reach the official client", async (name) => {
  const handler = { text: `It is ${KEY}.`, tool_calls: [{ name: "run", input: { cmd: `echo ${KEY}` } }] };
  const { create } = await openOn(name, { handler });
  for (const stream of [true, false]) {
    const reply = JSON.stringify(await create({ stream }));
    expect(reply).toMatch(/It is .{0,2}\[redacted]\..*echo .{0,2}\[redacted]/);
    expect(reply).not.toContain(KEY.slice(3));
  }
});

test("secret headers are sent, and an echo of them reaches neither the agent nor a record", async () => {
  vi.stubEnv("GATEWAY_TEST_HEADER", "made-up+header=value");
  const headers = { "X-Org": { env: "GATEWAY_TEST_HEADER" }, "X-Auth": "Bearer short1", "X-Title": "plain-and-public" };
  const handler = ({ headers: got }) => {
    const message = `${encodeURIComponent(got["x-org"])} ${got["x-auth"].slice(7)} ${got["x-title"]} ${SPELLINGS[2]}`;
    return { error: { status: 400, message } };
  };
  const { open, logged } = await setUp({ handler, models: (_, remote) => ({ own: { ...remote, headers } }) });
  const run = await open({ model: "own" });
  const reply = await run.post(ask());
  expect(reply.json.error.message).toBe("[redacted] [redacted] plain-and-public [redacted]");
  const records = JSON.stringify([await run.meter(), logged, run.logText(), readFileSync(run.journal, "utf8")]);
  expect(records).not.toMatch(/made-up|short1/);
});
