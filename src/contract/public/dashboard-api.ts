import { z } from "zod";
import { listedBranchSchema } from "./branches.js";
import { integrateRequestSchema } from "./integrate-api.js";
import { integrationSchema } from "./integration.js";
import { emptyRequestSchema, outputRequestSchema, taskSelectorSchema } from "./requests.js";
import { diffStatsSchema, resultSchema, STATES, warningSchema } from "./results.js";
import { FLAG_CODES } from "./review-flags.js";
import { testCountsSchema, testNamesSchema } from "./test-results.js";
import { usageSchema } from "./token-usage.js";

const callerSchema = z.object({
  user: z.string().optional().describe("Absent for an admin's token that belongs to no user."),
  admin: z.boolean(),
  log_version: z.string().describe("Changes whenever the log gets a line that the caller may read."),
});
export type CallerInfo = z.output<typeof callerSchema>;

const reviewItemSchema = resultSchema
  .pick({ state: true, kind: true, repo: true, pull_request: true, completed_at: true, usage: true })
  .extend({
    id: z.string().describe("A task's handle, or the id of the batch whose integrated branch it is."),
    title: z.string().describe("Its label, or the first line of its prompt."),
    user: z.string(),
    source: z.enum(["path", "url", "upload"]).describe("How its repository was named."),
    group: z
      .enum(["ready", "look", "failed", "running", "included", "merged", "closed"])
      .describe("included: an integrated branch has its work. closed: it was cleaned up, or its branch was deleted."),
    reasons: z.array(warningSchema).describe("Why it is not ready."),
    branch: listedBranchSchema.optional().describe("As it stands now."),
    conflicts_with: z
      .array(z.string())
      .optional()
      .describe("The ids of the other unmerged work that it conflicts with."),
    extra_branches: z.array(z.string()).optional().describe("Those on which its agent left more work."),
    integrate_options: integrateRequestSchema
      .pick({
        base_ref: true,
        checks: true,
        test_report: true,
        allow_base_failures: true,
        env: true,
        python_env: true,
        repair: true,
      })
      .optional()
      .describe("For the caller's own integration, what integrate_branches needs to do it again."),
    cleaned_up: z.boolean().optional(),
    included_in: z.string().optional(),
  });
export type ReviewItem = z.output<typeof reviewItemSchema>;

const reviewSchema = z.object({
  items: z
    .array(reviewItemSchema)
    .describe("Newest first. state and kind are the latest prompt's, and usage covers all."),
  more: z.boolean().describe("Whether there are older tasks."),
  warnings: z.array(warningSchema),
});
export type Review = z.output<typeof reviewSchema>;

const promptSchema = z.object({
  result: resultSchema.describe("Without untrusted."),
  type: z.enum(["task", "follow_up", "new_base"]).describe("new_base: agentbox asked it to fit other work."),
  untrusted: z.object({
    text: z.string().describe("Its first 64 KiB."),
    truncated: z.boolean(),
    tests: z
      .record(z.string(), z.object({ counts: testCountsSchema, names: testNamesSchema }))
      .describe("By run_id, the tests of that round's check."),
  }),
});
export type PromptWithResult = z.output<typeof promptSchema>;

const conversationSchema = z.object({
  handle: z.string(),
  user: z.string(),
  title: z.string(),
  batch_id: z.string().optional(),
  usage: usageSchema.describe("Of all prompts."),
  prompts: z.array(promptSchema).describe("The latest 50, oldest first."),
  earlier_prompts: z.number(),
});
export type ConversationHistory = z.output<typeof conversationSchema>;

const diffLineSchema = z.object({
  type: z.enum(["hunk", "context", "added", "deleted", "remark"]),
  old_number: z.number().optional(),
  new_number: z.number().optional(),
  text: z.string().describe("With its carriage return, if it has one, and cut at 2,000 characters."),
  flags: z.array(z.enum(FLAG_CODES)).optional(),
});
export type DiffLine = z.output<typeof diffLineSchema>;

const diffFileSchema = z.object({
  path: z.string(),
  old_path: z.string().optional().describe("If it was renamed."),
  old_mode: z.string().optional().describe("Absent if it is new, or its mode is the same."),
  new_mode: z.string().optional().describe("Absent if it is deleted, or its mode is the same."),
  binary: z.boolean().optional(),
  mixed_line_ends: z.boolean().optional().describe("Some of the lines in its patch end in CRLF, and some do not."),
  insertions: z.number(),
  deletions: z.number(),
  flags: z.array(z.enum(FLAG_CODES)).optional(),
  offset: z.number().optional().describe("Pass it to get the file's lines. Absent if they were not kept."),
  lines: z.array(diffLineSchema).optional().describe("With offset, its first 5,000."),
  more_lines: z.boolean().optional(),
});
export type DiffFile = z.output<typeof diffFileSchema>;

const diffSchema = z.object({
  run_id: z.string(),
  changes: diffStatsSchema.optional().describe("Absent if nothing has been collected."),
  untrusted: z.object({ notice: z.string(), files: z.array(diffFileSchema).describe("The first 3,000.") }),
});
export type Diff = z.output<typeof diffSchema>;

const listedPlanSchema = resultSchema.pick({ state: true, repo: true, started_at: true, completed_at: true }).extend({
  batch_id: z.string(),
  user: z.string(),
  task_count: z.number().describe("0 if it only integrates branches."),
  integrate: z.boolean().optional(),
});

const planTaskSchema = resultSchema.pick({ phase: true, kind: true }).extend({
  handle: z.string().optional().describe("Absent if it has not been started."),
  title: z.string(),
  state: z.enum(STATES).optional().describe("Absent if it has not been started, or gc has removed it."),
  stale: z.boolean().optional(),
  needs: z.array(z.number()).describe("Positions in tasks."),
});
export type PlanTask = z.output<typeof planTaskSchema>;

const planSchema = listedPlanSchema.extend({
  wait_reason: z.string().optional(),
  usage: usageSchema.describe("Of all that it started: tasks, retries and repairs. As in explain_task."),
  tasks: z.array(planTaskSchema),
  integration: integrationSchema.optional().describe("Once it has ended."),
  warnings: z.array(warningSchema),
});
export type Plan = z.output<typeof planSchema>;

const planListSchema = z.object({ plans: z.array(listedPlanSchema) });
export type PlanList = z.output<typeof planListSchema>;

export const MAX_REVIEWED_TASKS = 1000;

/** The part of the public API that the dashboard is built on. These results are not cut to `limits.result_chars`. */
export const dashboardApi = {
  describe_caller: {
    summary: "Say whose token this is, and whether the log has changed.",
    request: emptyRequestSchema,
    response: callerSchema,
  },
  read_review: {
    summary:
      "Sort the latest tasks and integrated branches into ready, needing a look, failed and merged, with reasons.",
    request: z.strictObject({
      limit: z
        .int()
        .positive()
        .max(MAX_REVIEWED_TASKS)
        .optional()
        .describe("How many tasks that have ended, and as many that have not (default 100)"),
      id: z
        .string()
        .max(200)
        .optional()
        .describe("Only this task or batch, compared with the others of its repository"),
    }),
    response: reviewSchema,
  },
  read_conversation: {
    summary: "Read a task with its follow-ups: each prompt, its rounds and their tests.",
    request: taskSelectorSchema,
    response: conversationSchema,
  },
  read_diff: {
    summary: "List the files of a task's patch with their counts and flags, or read one file's lines. It is untrusted.",
    request: outputRequestSchema
      .omit({ artifact: true, tail: true })
      .extend({ offset: z.int().nonnegative().optional().describe("A file's offset, to get its lines") }),
    response: diffSchema,
  },
  list_plans: {
    summary: "List the latest 100 batches, without evaluations.",
    request: emptyRequestSchema,
    response: planListSchema,
  },
  read_plan: {
    summary: "Get a batch's tasks with their needs and states, and its integration. It reads no repository.",
    request: z.strictObject({ batch_id: z.string().max(200) }),
    response: planSchema,
  },
} as const;
