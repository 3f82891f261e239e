import { expect, test } from "vitest";
import { responsesProtocol } from "../../../src/gateway/protocols/responses/responses-protocol.js";
import { RequestTranslator } from "../../../src/gateway/protocols/translation/request-translator.js";

/** What a model gets when Codex is given this schema. */
function sent(schema, protocol, upstreamModel) {
  const format = { type: "json_schema", name: "answer", strict: true, schema };
  const target = { upstreamModel, tokenParam: "max_tokens", protocols: [protocol] };
  const body = { instructions: "Be brief.", input: "Count", text: { format } };
  return JSON.parse(new RequestTranslator().route(responsesProtocol, body, {}, target).serialise(100));
}

const closed = (n) => ({ type: "object", properties: { n }, required: ["n"], additionalProperties: false });
const integer = { type: "integer" };

test.each([
  ["closed objects", closed({ type: "array", items: closed({ anyOf: [integer, { type: "null" }] }) }), true, true],
  ["an open object", { type: "object", properties: { n: integer } }, false, false],
  ["an open object in a list", closed({ type: "array", items: { type: "object" } }), false, false],
  ["an optional property", { ...closed(integer), required: [] }, false, true],
  ["a minimum", closed({ ...integer, minimum: 0 }), true, false],
  ["oneOf", closed({ oneOf: [integer] }), false, false],
  ["a property of any type", closed({}), false, false],
])("a schema with %s goes to each provider in a form that it takes", (_, schema, byOpenAi, byClaude) => {
  expect(sent(schema, "responses", "gpt-5").text.format).toMatchObject({ schema, strict: byOpenAi });
  expect(sent(schema, "chat", "gpt-5").response_format.json_schema).toMatchObject({ schema, strict: byOpenAi });

  const { output_config, system } = sent(schema, "messages", "claude-sonnet-4-6");
  expect(output_config).toEqual(byClaude ? { format: { type: "json_schema", schema } } : undefined);
  const told = byClaude ? [] : [expect.stringContaining(JSON.stringify(schema))];
  expect(system.map(({ text }) => text)).toEqual(["Be brief.", ...told]);

  expect(sent(schema, "chat", "qwen3").response_format.json_schema).toMatchObject({ schema, strict: true });
  expect(sent(schema, "messages", "qwen3").output_config.format.schema).toEqual(schema);
});
