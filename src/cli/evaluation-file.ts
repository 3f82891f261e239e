import { Document, visit } from "yaml";
import { z } from "zod";
import { readTextInput } from "../client/read-text.js";
import { withTextKind } from "../config/yaml/expected-value.js";
import { CURLY_QUOTE_OR_NBSP } from "../config/yaml/find-misread-text.js";
import { LARGE_FILE_LIMITS, readYaml } from "../config/yaml-file.js";
import { AgentboxError } from "../contract/errors.js";
import {
  type EvaluationTask,
  evaluationTaskSchema,
  evaluationTryOptionsSchema,
  runEvaluationRequestSchema,
} from "../contract/public/evaluation-api.js";
import { validate } from "../contract/validate.js";
import { isObject } from "../util/json.js";
import { addDefaultMinutesUnit } from "../util/units.js";

const HEADER = `# Tasks for \`agentbox eval run\`. You may edit, remove and add them.
# The agent gets only \`task\` and the repository at \`base\`. Its work is then checked with \`test_files\` from \`tests_from\`.
`;

const LISTS = ["test_files", "must_pass", "may_fail"];
const { task, label, test_files } = evaluationTaskSchema.shape;
const testName = withTextKind("name", z.string());
const testNames = z.union([testName, z.array(testName)]).optional();

const fileSchema = z.strictObject(
  { ...evaluationTryOptionsSchema.shape, tasks: runEvaluationRequestSchema.shape.tasks },
  "must be a mapping, with its list under the key tasks",
);

/** What a file may hold at each place, which tells the reader each value's type. */
const writtenSchema = fileSchema.extend({
  tasks: z.array(
    evaluationTaskSchema.extend({
      task: withTextKind("prose", task),
      label: withTextKind("note", label),
      test_files: z.union([z.string(), test_files]),
      must_pass: testNames,
      may_fail: testNames,
    }),
  ),
});

export interface EvaluationFile {
  options: z.output<typeof fileSchema>;
  /** Adds the file and the line to a refusal of one of its tasks. */
  locate(error: AgentboxError): AgentboxError;
}

/** Converts what a file may hold (plain minutes, one name for a list) to what the API takes. */
function normalised(values: unknown): unknown {
  if (!isObject(values)) return values;
  const read = (key: string, value: unknown): unknown => {
    if (key === "tasks" && Array.isArray(value)) return value.map(normalised);
    if (LISTS.includes(key) && typeof value === "string") return [value];
    return key === "timeout" && (typeof value === "string" || typeof value === "number")
      ? addDefaultMinutesUnit(value)
      : value;
  };
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, read(key, value)]));
}

export function parseEvaluationFile(text: string, name: string): EvaluationFile {
  const { value, errorAt } = readYaml(text, writtenSchema, {
    name,
    code: "invalid_request",
    limits: LARGE_FILE_LIMITS,
  });
  const checked = validate(fileSchema, normalised(value));
  if (!checked.ok) throw errorAt(checked.mistake);
  const locate = (error: AgentboxError): AgentboxError => {
    if (!error.batchTask) return error;
    const { index, reason } = error.batchTask;
    const [key = ""] = reason.split(" ");
    const path = ["tasks", index, ...(Object.hasOwn(checked.value.tasks[index] ?? {}, key) ? [key] : [])];
    const { message } = errorAt({ path, problem: `is refused: ${reason.replace(/\.$/, "")}` });
    return new AgentboxError(error.code, message, { cause: error });
  };
  return { options: checked.value, locate };
}

/** Reads a file, or stdin for `-`. */
export async function readEvaluationFile(path: string): Promise<EvaluationFile> {
  const text = await readTextInput(path, { ...LARGE_FILE_LIMITS, advice: "split it" });
  return parseEvaluationFile(text, path === "-" ? "stdin" : path);
}

/** What all tasks have in common stands once, at the top. */
export function formatEvaluationFile(tasks: EvaluationTask[], env?: Record<string, string>): string {
  const common = <Key extends keyof EvaluationTask>(key: Key): EvaluationTask[Key] | undefined =>
    tasks.every((each) => each[key] === tasks[0]?.[key]) ? tasks[0]?.[key] : undefined;
  const [checks, test_report] = [common("checks"), common("test_report")];
  const own = tasks.map((each) => ({
    ...each,
    ...(checks !== undefined && { checks: undefined }),
    ...(test_report !== undefined && { test_report: undefined }),
  }));
  const document = new Document({ checks, test_report, env, tasks: own }, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar: (_, node) => {
      const text = String(node.value);
      if (CURLY_QUOTE_OR_NBSP.test(text) && !text.includes("\n")) node.type = "QUOTE_DOUBLE";
    },
  });
  const text = document.toString({ lineWidth: 0, blockQuote: "literal", doubleQuotedAsJSON: true });
  return HEADER + text.replace(/^ {2}- /gm, "\n$&");
}
