import { expect, onTestFinished, test, vi } from "vitest";
import { displayNameToModelSlug } from "../../../dist/config/models.js";
import { assertValidJsonSchema, validateAnswerJson } from "../../../dist/server/json-schema/validator.js";
import { truncateUntrustedOutput } from "../../../dist/server/results/truncate.js";
import { normaliseSkill } from "../../../dist/server/tasks/agent-skills.js";

const check = (schema, answer) => validateAnswerJson(JSON.stringify(schema), answer, 20, "alice");
const problem = (words) => ({ problem: expect.stringContaining(words) });

test.each([
  [" Gemini 3.8 Flash (Low)", "gemini-3.8-flash-low"],
  ["GPT-OSS 120B (Medium)", "gpt-oss-120b-medium"],
  ["Claude Opus 4.6 (Thinking)", "claude-opus-4-6-thinking"],
  ["Qwen/Qwen3-Coder", "Qwen/Qwen3-Coder"],
])("the model name %s is %s", (name, slug) => {
  expect(displayNameToModelSlug(name)).toBe(slug);
});

test.each([
  ["Body.\n", "tidy"],
  ["---\r\nname: other\r\ndescription: Tidies.\r\nmodel: opus\r\n---\r\nBody.\n", "Tidies."],
  ["---\ndescription: Fix issue #12\n---\nBody.\n", '"Fix issue #12"'],
  ["---\ndescription: Use when: asked,\n  or told\nname: a\n---\nBody.\n", '"Use when: asked, or told"'],
  ["--- \nargument-hint: [a] [b]\ndescription: >\n  Tidies\n  up.\n---\nBody.\n", "Tidies up."],
  ["---\ndescription: 1.10\n---\nBody.\n", '"1.10"'],
  ["---\n: [broken\n---\nBody.\n", "tidy"],
])("the skill %j gets front matter that every agent takes", (text, description) => {
  expect(normaliseSkill("tidy", text).text).toBe(`---\nname: tidy\ndescription: ${description}\n---\nBody.\n`);
});

test("both drafts are read by their own rules", async () => {
  const $schema = "http://json-schema.org/draft-07/schema#";
  expect(await check({ $schema, items: [{ type: "string" }] }, "[1]")).toEqual(problem("answer/0 must be string"));
  expect(await check({ prefixItems: [{ type: "string" }] }, "[1]")).toEqual(problem("answer/0 must be string"));
  await expect(assertValidJsonSchema('{"$ref":"other.json"}')).rejects.toThrow("can't resolve reference");
});

test("an answer may be fenced, but not missing, prose or too deep", async () => {
  expect(await check({}, "```json\n[1]\n```\n")).toEqual({ json: "[1]" });
  expect(await check({}, " ")).toEqual(problem("no answer"));
  expect(await check({}, "Done.")).toEqual(problem("not valid JSON"));
  expect(await check({}, "[".repeat(21) + "]".repeat(21))).toEqual(problem("nested"));
});

test("a pattern that never ends is stopped, and holds up no call and no other user's answer", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const endless = check({ pattern: "^(a+)+$" }, `"${"a".repeat(60)}!"`);
  await expect(assertValidJsonSchema("{}")).resolves.toBeUndefined();
  const others = validateAnswerJson("{}", "1", 20, "bob");
  expect(await Promise.race([endless, others])).toEqual({ json: "1" });
  // Its time limit starts once its thread has loaded.
  await vi.waitFor(() => expect(vi.getTimerCount()).toBe(1), { timeout: 20_000 });
  vi.advanceTimersByTime(5000);
  expect(await endless).toEqual(problem("took more than"));
});

test.each([100, 7000, 7390, 7900])("a structured output of %i characters is whole or absent in a result", (size) => {
  const structured = "x".repeat(size);
  const parts = {
    report: `"${structured}"`,
    structured,
    detail: "",
    diffStat: "s".repeat(999),
    diff: "d".repeat(9000),
  };
  const fitted = truncateUntrustedOutput({ ...parts, checkOutput: "", flagged: [], leftOut: [], cut: false }, 8000);
  expect(JSON.stringify(fitted).length).toBeLessThanOrEqual(8000);
  expect(fitted.structured_output).toBe(size < 7400 ? structured : undefined);
});
