import { expect, test } from "vitest";
import { schemaForClaudeCode } from "../../../src/agents/claude.js";

const withItems = (items) => JSON.stringify({ type: "object", properties: { list: { type: "array", items } } });

test("a list passes as it is, and a tuple becomes a description", () => {
  const [list, tuple] = [withItems({ type: "string" }), withItems([{ type: "string" }])];
  expect(schemaForClaudeCode(list)).toBe(list);
  expect(JSON.parse(schemaForClaudeCode(tuple))).toEqual({
    type: "object",
    description: expect.stringContaining(tuple),
  });
});
