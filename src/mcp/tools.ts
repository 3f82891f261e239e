import { statSync } from "node:fs";
import type { ToolAnnotations } from "@modelcontextprotocol/server";
import { z } from "zod";
import { OPERATION_EFFECTS, type OperationEffect } from "../client/operation-effects.js";
import { readTextInput } from "../client/read-text.js";
import { AgentboxError } from "../contract/errors.js";
import { type OperationName, publicApi } from "../contract/public/api.js";
import { isObject } from "../util/json.js";
import { resolvePath } from "../util/resolve-path.js";

type Arguments = Record<string, unknown>;

const invalidRequest = (sentence: string): AgentboxError => new AgentboxError("invalid_request", sentence);

/** Replaces `prompt_file` by the `prompt` that it holds. The file is read here, with the caller's own rights. */
export async function inlinePromptFile(
  { prompt_file: file, ...request }: Arguments,
  folder: string,
): Promise<Arguments> {
  const forgeGivesIt = request.from_issue !== undefined || request.from_review === true;
  if (file === undefined ? request.prompt === undefined && !forgeGivesIt : request.prompt !== undefined)
    throw invalidRequest("Give exactly one of prompt and prompt_file.");
  if (file === undefined) return request;
  const path = typeof file === "string" && file !== "-" && resolvePath(file, folder);
  // stdin carries the protocol, so it must not be read under any name, such as /dev/stdin.
  if (!path || statSync(path, { throwIfNoEntry: false })?.isFile() === false) {
    throw invalidRequest("prompt_file must be the path of a regular file.");
  }
  return { ...request, prompt: await readTextInput(path) };
}

export const TOOL_NAMES = Object.keys(OPERATION_EFFECTS) as OperationName[];

/** Planners rarely need the others, and each schema costs them tokens, so those are offered only if `--tools` names them. */
const PLANNER_TOOL =
  /^(dispatch_\w+|delegate_\w+|run_checks|cleanup_delegation|deliver_task|list_models|list_delegations)$/;

export const DEFAULT_TOOLS = TOOL_NAMES.filter((name) => PLANNER_TOOL.test(name));

/** The tools that a list such as `delegate_task,dispatch_*` names. */
export function parseToolList(list: string): OperationName[] {
  const chosen = list.split(",").flatMap((item) => {
    const word = item.trim();
    const found = TOOL_NAMES.filter((name) =>
      word.endsWith("*") ? name.startsWith(word.slice(0, -1)) : name === word,
    );
    if (found.length > 0) return found;
    throw invalidRequest(`There is no tool named ${JSON.stringify(word)}; choose from: ${TOOL_NAMES.join(", ")}.`);
  });
  return [...new Set(chosen)];
}

/** A start only adds a branch, but it may send the code to a remote model. */
const ANNOTATIONS: Record<OperationEffect, ToolAnnotations> = {
  starts: { destructiveHint: false, openWorldHint: true },
  runs: { destructiveHint: false, idempotentHint: true, openWorldHint: false },
  deletes: { destructiveHint: true, idempotentHint: true, openWorldHint: false },
  reads: { readOnlyHint: true, openWorldHint: false },
};

/** Most clients cut a call at 60 s unless progress keeps it alive. */
const DEFAULT_WAIT = { withProgress: "30m", without: "50s" };

/** Claude Code hides the others until its model searches for them. */
const ALWAYS_LOADED: OperationName[] = ["delegate_task", "dispatch_wait"];

/** The most that Claude Code takes. `limits.result_chars` bounds a result, and may be set above its default limit. */
export const MAX_RESULT_CHARS = 500_000;

/** A task takes every shared option, which need not be listed twice. */
const BATCH_TASK: z.core.JSONSchema.JSONSchema = {
  type: "object",
  properties: {
    task: { type: "string" },
    label: { type: "string" },
    needs: { type: "array", items: { type: "string" }, description: "Labels" },
    from_issue: { type: "integer" },
  },
  additionalProperties: true,
};

/** Some models send null for a parameter that they mean to leave out. */
export function withoutNulls<T>(given: T): T {
  if (!isObject(given)) return given;
  return Object.fromEntries(Object.entries(given).filter(([, value]) => value !== null)) as T;
}

export interface McpTool {
  _meta: Record<string, unknown>;
  description: string;
  annotations: ToolAnnotations;
  inputSchema: Record<string, unknown>;
  /** The API's request for a call: defaults filled in and files read. */
  request(given: Record<string, unknown>, takesProgress: boolean): Promise<Record<string, unknown>>;
}

/** A schema costs the planner tokens, so keywords that do not help a model are dropped. */
function trimSchema({ jsonSchema }: { jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if ((jsonSchema.maximum ?? 0) >= 1_000_000) delete jsonSchema.maximum;
  // Unicode classes in a pattern make some clients' validators throw.
  if (jsonSchema.pattern?.includes("\\p{")) delete jsonSchema.pattern;
  if (jsonSchema.exclusiveMinimum === 0) delete jsonSchema.exclusiveMinimum;
  delete jsonSchema.propertyNames;
  delete jsonSchema.maxLength;
  delete jsonSchema.minItems;
  delete jsonSchema.maxItems;
  if (jsonSchema.minimum === 0) delete jsonSchema.minimum;
  if (jsonSchema.minLength === 1) delete jsonSchema.minLength;
  // An unknown key is refused by name all the same.
  if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
}

/** `delegate_task` describes the same options, so these tools do not repeat that where it is served too. */
const LIKE_DELEGATE_TASK: OperationName[] = ["delegate_batch", "dispatch_start"];

function dropSharedDescriptions(properties: Record<string, unknown>): void {
  for (const [key, { description }] of Object.entries(publicApi.delegate_task.request.shape)) {
    const property = properties[key];
    if (isObject(property) && property.description === description) delete property.description;
  }
}

/** These also work where there is no repository. */
const LISTS: OperationName[] = ["list_delegations", "list_models"];

/** An operation as a tool. With `folder`, that is the default repository, and a prompt may come from a file. */
export function buildMcpTool(name: OperationName, folder: string | undefined, served = DEFAULT_TOOLS): McpTool {
  const { summary, request } = publicApi[name];
  const { $schema: _, required = [], ...schema } = z.toJSONSchema(request, { io: "input", override: trimSchema });
  const properties = schema.properties ?? {};
  delete properties.upload;
  delete properties.untruncated;
  const isBatch = name === "delegate_batch";
  if (isBatch) properties.tasks = { ...(properties.tasks as object), items: BATCH_TASK };
  const refersToDelegateTask = LIKE_DELEGATE_TASK.includes(name) && served.includes("delegate_task");
  if (refersToDelegateTask) dropSharedDescriptions(properties);
  const hasDefaultRepo = folder !== undefined && "repo_url" in properties && !LISTS.includes(name);
  if (hasDefaultRepo) {
    properties.repo_path = { type: "string", description: "Absolute path; default: the current folder" };
  }
  // Unless it is given a wait, run_checks answers with a verdict, which its callers rely on.
  const hasDefaultWait = "wait" in properties && name !== "run_checks";
  const takesFile = folder !== undefined && "prompt" in properties;
  if (takesFile) properties.prompt_file = { type: "string", description: "Or the prompt's file" };
  const stillRequired = required.filter((key) => !(takesFile && key === "prompt"));
  return {
    _meta: {
      "anthropic/maxResultSizeChars": MAX_RESULT_CHARS,
      ...(ALWAYS_LOADED.includes(name) && { "anthropic/alwaysLoad": true }),
    },
    description: refersToDelegateTask && !isBatch ? `${summary} Options are as in delegate_task.` : summary,
    annotations: ANNOTATIONS[OPERATION_EFFECTS[name]],
    inputSchema: { ...schema, ...(stillRequired.length > 0 && { required: stillRequired }) },
    request: async (given, takesProgress) => ({
      ...(hasDefaultRepo && given.repo_url === undefined && { repo_path: folder }),
      ...(hasDefaultWait && { wait: takesProgress ? DEFAULT_WAIT.withProgress : DEFAULT_WAIT.without }),
      ...(takesFile ? await inlinePromptFile(given, folder) : given),
      ...(Array.isArray(given.tasks) && { tasks: given.tasks.map(withoutNulls) }),
    }),
  };
}
