import type { ToolAnnotations } from "@modelcontextprotocol/server";
import { z } from "zod";
import { EFFECTS, type Effect, type OperationName } from "../client/operations.js";
import { publicApi } from "../contract/public-api.js";

export const TOOL_NAMES: OperationName[] = [
  "delegate_task",
  "run_checks",
  "cleanup_delegation",
  "list_models",
  "dispatch_wait",
];

/** A start only adds a branch, but it may send the code to a remote model. */
const ANNOTATIONS: Record<Effect, ToolAnnotations> = {
  starts: { destructiveHint: false, openWorldHint: true },
  runs: { destructiveHint: false, idempotentHint: true, openWorldHint: false },
  deletes: { destructiveHint: true, idempotentHint: true, openWorldHint: false },
  reads: { readOnlyHint: true, openWorldHint: false },
};

/** Most clients cut a call at 60 s unless progress keeps it alive. */
const DEFAULT_WAIT = { withProgress: "30m", without: "50s" };

export interface Tool {
  description: string;
  annotations: ToolAnnotations;
  inputSchema: Record<string, unknown>;
  /** What the caller may leave out. */
  defaults(takesProgress: boolean): Record<string, unknown>;
}

/** Planners pay for every byte of a schema, so what says nothing to a model is dropped. */
function trim({ jsonSchema }: { jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  // Unicode classes in a pattern make some clients' validators throw.
  if (jsonSchema.pattern?.includes("\\p{")) delete jsonSchema.pattern;
  delete jsonSchema.propertyNames;
}

/** An operation as a tool. With `folder`, that is the repository unless the caller names one. */
export function toolFor(name: OperationName, folder: string | undefined): Tool {
  const { summary, request } = publicApi[name];
  const { $schema: _, required = [], ...schema } = z.toJSONSchema(request, { io: "input", override: trim });
  const properties = schema.properties ?? {};
  const hasDefaultRepo = folder !== undefined && required.includes("repo_path");
  if (hasDefaultRepo) {
    properties.repo_path = { type: "string", description: "Absolute path; default: the current folder" };
  }
  const stillRequired = required.filter((key) => !(hasDefaultRepo && key === "repo_path"));
  return {
    description: summary,
    annotations: ANNOTATIONS[EFFECTS[name]],
    inputSchema: { ...schema, ...(stillRequired.length > 0 && { required: stillRequired }) },
    defaults: (takesProgress) => ({
      ...(hasDefaultRepo && { repo_path: folder }),
      ...("wait" in properties && { wait: takesProgress ? DEFAULT_WAIT.withProgress : DEFAULT_WAIT.without }),
    }),
  };
}
