import { z } from "zod";
import { commitIdSchema, revisionSchema } from "../identifiers.js";
import { batchRequestSchema, batchResultSchema, MAX_BATCH_TASKS } from "./batch.js";

const { shape } = batchRequestSchema;

export const integrateRequestSchema = z.strictObject({
  branches: z
    .array(revisionSchema)
    .min(1)
    .max(MAX_BATCH_TASKS)
    .describe("Handles, batch ids or branches, in the order to merge them"),
  repo_path: shape.repo_path,
  repo_url: shape.repo_url,
  upload: shape.upload,
  uploaded_tips: z
    .record(revisionSchema, commitIdSchema)
    .optional()
    .describe("With upload, the commit that each of branches names in the client's checkout"),
  base_ref: shape.base_ref.describe("Branch or commit to merge onto (default HEAD)"),
  checks: shape.checks.describe("Test command, auto or false (default: each task's own, or the project's)"),
  test_report: shape.test_report,
  allow_base_failures: shape.allow_base_failures,
  env: shape.env,
  python_env: shape.python_env,
  repair: shape.repair.describe("Tries that each task's agent gets (default: what is left of its own)"),
  pull_request: shape.pull_request,
  push: shape.push,
  batch_token_budget: shape.batch_token_budget.describe("Token limit over all repairs"),
  batch_max_cost_usd: shape.batch_max_cost_usd.describe("Cost limit over all repairs"),
  idempotency_key: shape.idempotency_key.describe("With a new key, all checks run again, for a new branch"),
  wait: shape.wait,
  untruncated: shape.untruncated,
});
export type IntegrateRequest = z.input<typeof integrateRequestSchema>;

export const integrateApi = {
  integrate_branches: {
    summary: "Merge branches onto HEAD as one branch of all that passes its checks together.",
    request: integrateRequestSchema,
    response: batchResultSchema,
  },
} as const;
