import { Command } from "commander";
import { expect, test } from "vitest";
import { z } from "zod";
import defineBatchCommand from "../../../src/cli/commands/batch.js";
import { addRequestFlags, listRequestFields, listSchemaFields } from "../../../src/cli/operations/request-flags.js";
import { delegateRequestSchema } from "../../../src/contract/public/requests.js";

function parse(fields, line) {
  const command = new Command().exitOverride().configureOutput({ outputError: () => {} });
  const values = addRequestFlags(command, fields);
  command.parse(line.split(" ").filter(Boolean), { from: "user" });
  return values();
}

test("a new option in a schema becomes a kebab-case flag of its type", () => {
  const schema = z.strictObject({
    max_cost_usd: z.number(),
    first_pass: z.boolean(),
    escalate: z.array(z.string()),
    json_schema: z.record(z.string(), z.unknown()),
    until: z.enum(["any", "all"]),
    grace: delegateRequestSchema.shape.timeout,
  });
  const line =
    '--max-cost-usd 0.5 --first-pass --escalate a --escalate b --json-schema {"type":"object"} --until any --grace 2';
  expect(schema.parse(parse(listSchemaFields(schema), line))).toEqual({
    max_cost_usd: 0.5,
    first_pass: true,
    escalate: ["a", "b"],
    json_schema: { type: "object" },
    until: "any",
    grace: "2m",
  });
});

test.each([
  ["", {}],
  ["--timeout 1.5 --wait 45s --label 5", { timeout: "1.5m", wait: "45s", label: "5" }],
  ["--no-use-executor-guide --keep-workspace", { use_executor_guide: false, keep_workspace: true }],
  ["--no-checks", { checks: false }],
  ["--env A=1=2 --env B=", { env: { A: "1=2", B: "" } }],
  ["--repo a", { repo_path: "a" }],
  ["--repo-path a", { repo_path: "a" }],
])("reads '%s'", (line, expected) => {
  expect(parse(listRequestFields("delegate_task"), line)).toEqual(expected);
});

test.each([
  ["--max-turns many", "--max-turns must be a number."],
  ["--max-turns=", "--max-turns must be a number."],
  ["--env HOME", "--env must be NAME=VALUE."],
  ["--timeout soon", "--timeout must be a duration"],
  ["--no-keep-workspace", "unknown option"],
])("refuses '%s'", (line, sentence) => {
  expect(() => parse(listRequestFields("delegate_task"), line)).toThrow(sentence);
});

test("a batch can turn off what its file turned on", () => {
  const command = new Command();
  defineBatchCommand(command);
  command.parseOptions(["--no-keep-workspace", "--no-retry-failed"]);
  expect(command.opts()).toEqual({ keepWorkspace: false, retryFailed: false });
});
