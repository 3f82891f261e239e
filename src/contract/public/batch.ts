import { z } from "zod";
import { FAILURE_KINDS } from "../errors.js";
import { dryRunSchema } from "./dry-run.js";
import { integrationSchema } from "./integration.js";
import { publishOutcomeSchema } from "./publishing.js";
import { findWritingOptions } from "./read-only-conflicts.js";
import { delegateRequestSchema, taskOrIssueRequiredRule, untruncatedOptionSchema } from "./requests.js";
import { diffStatsSchema, PHASES, resultSchema, STATES, warningSchema } from "./results.js";
import { FLAG_CODES } from "./review-flags.js";
import { costLimitSchema, usageSchema } from "./token-usage.js";

export const MAX_BATCH_TASKS = 1000;

const { task, label, idempotency_key, wait, from_issue, ...shared } = delegateRequestSchema.shape;

const needs = z
  .array(label.unwrap(), "must be a list of labels")
  .max(MAX_BATCH_TASKS)
  .optional()
  .describe("Labels of tasks whose work it starts from");

const batchTaskSchema = z
  .strictObject({ task, from_issue, label, needs, ...shared, idempotency_key })
  .check(taskOrIssueRequiredRule);
export type BatchTask = z.input<typeof batchTaskSchema>;

export const batchRequestSchema = z.strictObject({
  tasks: z
    .array(batchTaskSchema)
    .min(1)
    .max(MAX_BATCH_TASKS)
    .describe("Each may also override any option that delegate_task has"),
  ...shared,
  wait,
  until: z.enum(["any", "all"]).optional().describe("Wait for all tasks (the default), or for any one more to end"),
  retry_failed: z.boolean().optional().describe("Run the failed and cancelled tasks again"),
  integrate: z.boolean().optional().describe("End with one branch of all that passes together"),
  batch_token_budget: z.int().positive().optional().describe("Token limit over all tasks"),
  batch_max_cost_usd: costLimitSchema.optional().describe("Cost limit over all tasks"),
  dry_run: z.boolean().optional().describe("Only show the order and the most it can cost"),
  idempotency_key: idempotency_key.describe("Identifies the batch; with a new key, all its tasks run again"),
  untruncated: untruncatedOptionSchema,
});
export type BatchRequest = z.input<typeof batchRequestSchema>;

const batchRowSchema = z.object({
  index: z.number().optional().describe("Its position among all rows, from 0. Present if rows may be left out."),
  handle: z.string(),
  label: z.string().optional(),
  state: z.enum(STATES),
  phase: z.enum(PHASES).optional().describe("Present while the task runs."),
  kind: z.enum(FAILURE_KINDS).optional(),
  stale: z.boolean().optional().describe("A task that it was built on has changed since."),
  started_now: z.boolean().describe("False if an earlier call started it."),
  newly_ended: z.boolean().optional().describe("True the first time that a batch's answer shows this task as ended."),
  cleaned_up: z.boolean().optional(),
  branch: z.string().optional(),
  publish: publishOutcomeSchema.pick({ status: true, reason: true }).optional(),
  pull_request: resultSchema.shape.pull_request,
  checks_passed: z.boolean().optional(),
  base_passed: z.boolean().optional(),
  base_failures_allowed: z.boolean().optional(),
  review_flags: z.array(z.enum(FLAG_CODES)).optional(),
  conflicts: z.number().optional().describe("How many other branches of the batch this one conflicts with."),
  changes: diffStatsSchema.optional().describe("Of the whole branch, with its follow-ups, and so are review_flags."),
  tokens: z.number().optional().describe("Includes the task's follow-ups, and so does cost_usd."),
  cost_usd: z.number().optional(),
  unpriced_tokens: usageSchema.shape.unpriced_tokens,
});
export type BatchRow = z.output<typeof batchRowSchema>;

export const batchResultSchema = z.object({
  batch_id: z.string().optional().describe("Absent only in a dry run."),
  state: z.enum(STATES).optional().describe("Completed means that every task, and the integration if any, passed."),
  condition_met: z.boolean(),
  totals: z.object({
    tasks: z.number(),
    started_now: z.number(),
    running: z.number(),
    completed: z.number(),
    failed: z.number(),
    cancelled: z.number(),
    stale: z.number().optional(),
    included: z.number().optional().describe("With left_out, the lengths of the integration's whole lists."),
    left_out: z.number().optional(),
    tokens: z.number(),
    cost_usd: z.number().optional(),
    unpriced_tokens: usageSchema.shape.unpriced_tokens,
    unpriced_tasks: z.number().optional().describe("How many tasks used a model that has no price, if any did."),
  }),
  tasks: z.array(batchRowSchema).describe("In the order of the request."),
  dry_run: dryRunSchema.optional().describe("Only in a dry run, which has no rows."),
  integrate: z.boolean().optional().describe("The batch ends with an integration."),
  integration: integrationSchema.optional().describe("With integrate, once it has ended."),
  conflicts: z.array(z.array(z.string())).describe("Pairs of branches that do not merge with each other."),
  warnings: z.array(warningSchema),
  truncated: z.boolean().describe("Details, rows or pairs were left out for size."),
  next_offset: z.number().optional().describe("On a page that is not the last, the offset of the next."),
});
export type BatchResult = z.output<typeof batchResultSchema>;

/** A batch is answered for in the form of a task, with its id as the handle, and its own result under `batch`. */
export const taskOrBatchResultSchema = resultSchema.extend({
  batch: batchResultSchema.optional().describe("Only for a batch, whose agent and model are empty."),
});
export type TaskOrBatchResult = z.output<typeof taskOrBatchResultSchema>;

type Options = Omit<BatchTask, "task">;

/**
 * Applies a task's own options over the defaults. Variables are merged by name, and a conflicting default is dropped.
 */
export function mergeTaskOptions<Defaults extends Options, Own extends Options>(
  defaults: Defaults,
  own: Own,
): Defaults & Own {
  const kept = { ...defaults };
  if (own.repo_path !== undefined || own.repo_url !== undefined) {
    delete kept.repo_path;
    delete kept.repo_url;
    delete kept.upload;
  }
  if (own.base_ref !== undefined) delete kept.include_uncommitted;
  if (own.include_uncommitted) delete kept.base_ref;
  if (own.read_only ?? kept.read_only) for (const name of findWritingOptions(kept)) delete kept[name as keyof Defaults];
  if (own.checks === false) {
    delete kept.repair;
    delete kept.test_report;
    delete kept.allow_base_failures;
  }
  if (own.push === false) delete kept.pull_request;
  if (own.pull_request && kept.push === false) delete kept.push;
  if (!(own.push ?? kept.push) && !(own.pull_request ?? kept.pull_request) && (own.push ?? own.pull_request) === false)
    delete kept.publish_failed;
  if (own.test_report === false) delete kept.allow_base_failures;
  return { ...kept, ...own, ...(kept.env && { env: { ...kept.env, ...own.env } }) };
}

/** The options of a batch that its tasks inherit. */
export type InheritedBatchOptions = Pick<BatchRequest, keyof typeof shared>;

export function pickInheritedOptions(request: BatchRequest): InheritedBatchOptions {
  return Object.fromEntries(Object.entries(request).filter(([name]) => Object.hasOwn(shared, name)));
}

/** A task as `delegate_task` would take it, and so without its `needs`. */
export function withBatchDefaults(request: BatchRequest, { needs: _, ...own }: BatchTask): Omit<BatchTask, "needs"> {
  const { push: _push, pull_request: _pull, publish_failed: _failed, ...unpublished } = pickInheritedOptions(request);
  // With integrate, only the whole is published.
  return mergeTaskOptions(request.integrate ? unpublished : pickInheritedOptions(request), own);
}
