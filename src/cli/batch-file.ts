import { dirname, resolve } from "node:path";
import { z } from "zod";
import { readTextInput } from "../client/read-text.js";
import { withTextKind } from "../config/yaml/expected-value.js";
import { LARGE_FILE_LIMITS, readYaml, type YamlFile } from "../config/yaml-file.js";
import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { looksLikeGitUrl } from "../contract/git-url.js";
import {
  type BatchRequest,
  type BatchTask,
  batchRequestSchema,
  MAX_BATCH_TASKS,
  mergeTaskOptions,
  withBatchDefaults,
} from "../contract/public/batch.js";
import { parseRequest, type ValidationMistake, validate } from "../contract/validate.js";
import { errorMessage } from "../util/errors.js";
import { resolveHostPath, resolvePath } from "../util/resolve-path.js";
import { addDefaultMinutesUnit } from "../util/units.js";

type Values = Record<string, unknown>;

export interface BatchFile {
  request: BatchRequest;
  /** Adds the file and the line to a refusal of one of its tasks. */
  locate(error: AgentboxError): AgentboxError;
}

const TASK_KEYS = batchRequestSchema.shape.tasks.element.shape;
const taskText = withTextKind("prose", TASK_KEYS.task);
const labelText = withTextKind("note", TASK_KEYS.label);

/** What a file may hold at each place, which tells the reader each value's type. */
const writtenSchema = batchRequestSchema.extend({
  tasks: z.array(
    z.union([
      taskText,
      z.object({
        ...TASK_KEYS,
        task: taskText,
        label: labelText,
        needs: z.union([labelText, z.array(labelText)]),
        task_file: z.string(),
      }),
    ]),
  ),
});

/** Checks just enough to walk the file. The request's schema checks the rest. */
const outlineSchema = z.looseObject(
  {
    tasks: z
      .array(
        z.preprocess(
          (entry) => (typeof entry === "string" ? { task: entry } : entry),
          z.looseObject({}, "must be text, or a mapping with the key task"),
        ),
      )
      .max(MAX_BATCH_TASKS),
  },
  "must be a mapping, with its list under the key tasks",
);

/** Converts what a file may hold (relative paths, plain minutes, one label for a list) to what the API takes. */
function normalised(values: Values, folder: string): Values {
  const read = (key: string, value: unknown): unknown => {
    if (typeof value === "string" && value && !looksLikeGitUrl(value) && ["repo_path", "python_env"].includes(key))
      return resolveHostPath(value, folder);
    if (key === "needs" && typeof value === "string") return [value];
    const isPlain = typeof value === "string" || typeof value === "number";
    return isPlain && ["timeout", "wait"].includes(key) ? addDefaultMinutesUnit(value) : value;
  };
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, read(key, value)]));
}

async function withTaskRead(values: Values, folder: string, mistake: (problem: string) => Error): Promise<Values> {
  const { task_file: file, ...task } = values;
  if (file === undefined) return task;
  if ("task" in task) throw mistake("and task exclude each other; give one of them");
  if (typeof file !== "string") throw mistake("must be a path");
  const text = await readTextInput(resolvePath(file, folder)).catch((error) => {
    throw mistake(`is refused: ${errorMessage(error).replace(/\.$/, "")}`);
  });
  return { ...task, task: text };
}

/** YAML reads the task `- Fix: the parser` as a mapping with one strange key. */
function withColonHint({ path, problem }: ValidationMistake, tasks: Values[]): ValidationMistake {
  const [key, ...others] = Object.keys((path[0] === "tasks" && tasks[Number(path[1])]) || {});
  const isText = key && key === path[2] && others.length === 0 && !Object.hasOwn(TASK_KEYS, key);
  return { path, problem: isText ? `${problem}; if this is a task's text, put it in quotes` : problem };
}

/** The keys that a refusal may be about without naming them. */
const KEYS_BY_CODE: Partial<Record<ErrorCode, string[]>> = {
  unknown_model: ["model", "escalate", "attempts"],
  local_only: ["model", "escalate", "attempts"],
  unknown_agent: ["agent", "attempts"],
  agent_unavailable: ["agent", "attempts"],
  repository_refused: ["python_env", "repo_path", "repo_url"],
};

function textsIn(value: unknown): string[] {
  if (typeof value === "object" && value) return Object.values(value).flatMap(textsIn);
  return typeof value === "string" ? [value] : [];
}

/** The key that a refusal speaks of first, by its value or by its name. */
function keyBehind(code: ErrorCode, sentence: string, task: Values): string | undefined {
  // Such a refusal names the repository before the ref.
  if (task.base_ref !== undefined && sentence.includes(JSON.stringify(task.base_ref))) return "base_ref";
  const mentions = (KEYS_BY_CODE[code] ?? [])
    .flatMap((key) => textsIn(task[key]).map((text) => ({ key, at: sentence.indexOf(text), length: text.length })))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at || b.length - a.length);
  return mentions[0]?.key ?? sentence.match(/\w+/g)?.find((word) => word !== "task" && Object.hasOwn(task, word));
}

/** The place of the need that a refusal names first, if it is about a task's needs. */
function findNeed({ needs = [] }: BatchTask, sentence: string): ValidationMistake["path"] | undefined {
  if (needs.length === 0 || !sentence.startsWith("needs ")) return undefined;
  const [first] = needs
    .map((label, index) => ({ index, at: sentence.indexOf(JSON.stringify(label)) }))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at);
  return first && needs.length > 1 ? ["needs", first.index] : ["needs"];
}

function locate(file: YamlFile<Values>, request: BatchRequest, flags: Values, error: AgentboxError): AgentboxError {
  const refusal = error.batchTask;
  const task = refusal && request.tasks[refusal.index];
  if (!task) return error;
  const { batch_max_cost_usd } = request;
  const key = keyBehind(error.code, refusal.reason, {
    batch_max_cost_usd,
    ...withBatchDefaults(request, task),
  });
  let path: ValidationMistake["path"] = ["tasks", refusal.index];
  const need = findNeed(task, refusal.reason);
  if (need) path = [...path, ...need];
  else if (key && key in task) path = [...path, key];
  else if (key && key in file.value && !(key in flags)) path = [key];
  const { message } = file.errorAt({ path, problem: `is refused: ${refusal.reason.replace(/\.$/, "")}` });
  return new AgentboxError(error.code, message, { cause: error });
}

/** Reads a batch from a file or stdin (`-`). `flags` replace its shared defaults. */
export async function readBatchFile(path: string, flags: Values): Promise<BatchFile> {
  const folder = /^(-|\/dev\/(stdin|fd\/\d+))$/.test(path) ? resolve(".") : dirname(resolvePath(path));
  const limits = LARGE_FILE_LIMITS;
  const text = await readTextInput(path, { ...limits, advice: "split the batch, or move long tasks to a task_file" });
  const { value, errorAt } = readYaml(text, writtenSchema, {
    name: path === "-" ? "stdin" : path,
    code: "invalid_request",
    limits,
  });
  const outline = validate(outlineSchema, value);
  if (!outline.ok) throw errorAt(outline.mistake);
  const file = { value: outline.value, errorAt };
  const tasks: Values[] = [];
  for (const [index, task] of file.value.tasks.entries()) {
    const mistake = (problem: string): Error => file.errorAt({ path: ["tasks", index, "task_file"], problem });
    tasks.push(await withTaskRead(normalised(task, folder), folder, mistake));
  }
  const checked = validate(batchRequestSchema, { ...normalised(file.value, folder), tasks });
  if (!checked.ok) throw file.errorAt(withColonHint(checked.mistake, tasks));
  const merged = mergeTaskOptions(checked.value, flags);
  const inCurrentFolder = merged.repo_url === undefined && { repo_path: resolve(".") };
  const request = parseRequest(batchRequestSchema, { ...inCurrentFolder, ...merged });
  return { request, locate: (error) => locate(file, request, flags, error) };
}
