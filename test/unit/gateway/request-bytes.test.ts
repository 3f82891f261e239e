import fc from "fast-check";
import { expect, test } from "vitest";
import { SerialisedRequest } from "../../../src/gateway/protocols/serialised-request.js";
import { sseEventData } from "../../../src/gateway/protocols/sse.js";
import { parseRequestBody } from "../../../src/gateway/runs/request-body.js";

const anyText = fc.string({ unit: "binary" });

test("a body reads as UTF-8 does, with wide characters and with broken bytes", () => {
  const broken = fc.array(fc.integer({ min: 0x80, max: 0xff }), { maxLength: 2 });
  const property = fc.property(anyText, broken, (text, bytes) => {
    const body = Buffer.concat([JSON.stringify(text).slice(0, -1), bytes, '"'].map((part) => Buffer.from(part)));
    expect(parseRequestBody(body, 1)).toBe(JSON.parse(body.toString()));
  });
  fc.assert(property, { seed: 1 });
});

test("brackets count towards the depth only outside strings, however those end", () => {
  const tricky = fc.string({ unit: fc.constantFrom(...'"\\[]{“') });
  const property = fc.property(tricky, (text) => {
    const body = Buffer.from(JSON.stringify([text, [text]]));
    expect(parseRequestBody(body, 2)).toEqual([text, [text]]);
    expect(() => parseRequestBody(body, 1)).toThrow("nested more than 1 levels");
  });
  fc.assert(property, { seed: 1 });
});

test("a request that is serialised in pieces has the bytes and the size of one serialised whole", () => {
  const property = fc.property(anyText, fc.array(fc.record({ text: anyText }), { minLength: 1 }), (model, input) => {
    const json = new SerialisedRequest({ model }, "input", input);
    const closings = [{ limit: 5 }, { limit: 60 }, { long: "x".repeat(1000) }];
    const bodies = closings.map((fields) => json.with(fields));
    expect(bodies.map(String)).toEqual(closings.map((fields) => JSON.stringify({ model, input, ...fields })));
    expect(json.bytes).toBe(Buffer.byteLength(JSON.stringify({ model, input })));
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ["event: a\ndata: 1\n\n", "1"],
  ["data: 1\ndata:2\n\n", "1\n2"],
  ["data: 1\nx", "1"],
  [": no data: 1\n\n", ""],
  ["event: data:\ndata: 1\nid: 2\n\n", "1"],
])("the data of %j is %j", (event, data) => expect(sseEventData(event)).toBe(data));
