import { z } from "zod";
import { FAILURE_KINDS } from "../errors.js";
import { MERGE_STATUSES } from "./branches.js";
import { modelServerRatesSchema } from "./model-server-stats.js";
import { resultSchema, STATES } from "./results.js";
import { usageSchema } from "./token-usage.js";

export const LOG_LINE_TYPES = [
  "delegation",
  "check",
  "refusal",
  "cleanup",
  "delivery",
  "batch",
  "merged",
  "discarded",
] as const;
export type LogLineType = (typeof LOG_LINE_TYPES)[number];

export const STATS_GROUPINGS = ["model", "agent", "user", "repo", "day", "hour"] as const;
export type StatsGrouping = (typeof STATS_GROUPINGS)[number];

export const MAX_PAGE_LINES = 1000;

const text = z.string().min(1).max(4096);

const filters = {
  since: text
    .optional()
    .describe("Start time: 12h (ago), today, this-week, last-month, 2026-01-31 or 2026-01-31T08:00Z"),
  until: text.optional().describe("End time, written like the start time; a date includes that whole day"),
  time_zone: text.optional().describe("The time zone for dates and times, e.g. Europe/Berlin (default UTC)"),
  user: text.optional().describe("Only this user's tasks; only admins may name another user"),
  repo: text.optional().describe("Only tasks in this repository; give its path as the log has it"),
  model: text.optional().describe("Only tasks that used this model"),
  agent: text.optional().describe("Only tasks that used this agent"),
  state: z.enum(STATES).exclude(["running"]).optional().describe("Only tasks that ended in this state"),
  kind: z.enum(FAILURE_KINDS).optional().describe("Only failures of this kind"),
};

const logRequestSchema = z.strictObject({
  ...filters,
  type: z.enum(LOG_LINE_TYPES).optional().describe("Only lines of this type"),
  handle: text.optional().describe("Only lines about this task"),
  order: z.enum(["newest", "oldest"]).optional().describe("Which lines come first (default newest)"),
  limit: z.int().positive().max(MAX_PAGE_LINES).optional().describe("The most entries to return (default 50)"),
  cursor: z.string().max(200).optional().describe("The cursor of the previous page"),
});
export type LogRequest = z.output<typeof logRequestSchema>;

/** A delegation's line has the fields of its result. The other types have some of them, and a few of their own. */
const logLineSchema = resultSchema
  .omit({ untrusted: true, condition_met: true, type: true })
  .partial()
  .extend({
    v: z.number(),
    type: z.enum(LOG_LINE_TYPES),
    ts: z.string().describe("When it ended, in UTC."),
    id: z.string().describe("The line's own id."),
    user: z.string(),
    passed: z.boolean().optional().describe("Only on a check's line."),
    no_tests: z.boolean().optional().describe("On the line of an onboarding that found no tests to run."),
    duration_seconds: z.number().optional().describe("Only on a check's or a batch's line."),
    batch_id: z.string().optional().describe("Only on a batch's line, which has it as its handle too."),
    totals: z
      .object({
        tasks: z.number(),
        completed: z.number(),
        failed: z.number(),
        cancelled: z.number(),
        included: z.number().optional(),
        left_out: z.number().optional(),
      })
      .optional()
      .describe("Only on a batch's line."),
    merge_status: z.enum(MERGE_STATUSES).optional().describe("What was known of the task's branch at that time."),
    merged_through: z.string().optional().describe("On a merged line, the integrated branch that held the work."),
    operation: z.string().optional().describe("Only on a refusal's line."),
    code: z.string().optional().describe("Only on a refusal's line."),
  });
export type LogLine = z.output<typeof logLineSchema>;

const damaged = z.number().describe("How many lines were skipped because they cannot be read.");

const logPageSchema = z.object({
  lines: z.array(logLineSchema),
  more: z.boolean().describe("Whether to ask again with the cursor. The last page may be empty."),
  cursor: z.string().describe("Pass it to get the next page. With order oldest, pass it later to get the new lines."),
  damaged,
});
export type LogPage = z.output<typeof logPageSchema>;

const statsRequestSchema = z.strictObject({
  ...filters,
  by: z.enum(STATS_GROUPINGS).optional().describe("What to group by (default model)"),
  names: z.boolean().optional().describe("Also list the models, agents, repositories and users that were counted"),
});
export type StatsRequest = z.output<typeof statsRequestSchema>;

const percentilesSchema = z.object({ median: z.number(), p95: z.number() });

export const STATS_MERGE_STATUSES = ["merged", "discarded", "open", "unknown", "no_branch"] as const;
export type StatsMergeStatus = (typeof STATS_MERGE_STATUSES)[number];

const workTotalsSchema = z.record(
  z.enum(STATS_MERGE_STATUSES),
  z.object({ tasks: z.number(), cost_usd: z.number().optional(), unpriced_tasks: z.number() }),
);
export type TotalsByMergeStatus = z.output<typeof workTotalsSchema>;

const groupStatsSchema = z.object({
  tasks: z.number().describe("The number of prompts, including follow-ups: completed + failed + cancelled."),
  runs: z.number().describe("Agent runs: each attempt, repair and escalation is one."),
  completed: z.number(),
  failed: z.number(),
  cancelled: z.number(),
  pass_rate: z.number().optional().describe("completed / (completed + failed)."),
  passing_branches: z.number().describe("Branches to which a completed task of this group delivered a commit."),
  priced_branches: z.number().describe("Those of passing_branches whose work has a cost."),
  unpriced_tasks: z.number().describe("Tasks that used a model which has no price, so that the cost leaves work out."),
  usage: usageSchema,
  ...modelServerRatesSchema.shape,
  cost_per_passing_branch_usd: z
    .number()
    .optional()
    .describe("usage.cost_usd, less that of evaluations, / priced_branches."),
  work: workTotalsSchema.describe("Tasks, each with its follow-ups, by what became of their branches."),
  wait_seconds: percentilesSchema.optional(),
  run_seconds: percentilesSchema.optional(),
});
export type GroupStats = z.output<typeof groupStatsSchema>;

const names = z.array(z.string());

const statsSchema = z.object({
  by: z.enum(STATS_GROUPINGS),
  time_zone: z.string(),
  groups: z
    .array(
      groupStatsSchema.extend({ key: z.string().describe("A name, a path, 2026-01-31 or 2026-01-31T08:00+01:00.") }),
    )
    .describe("Days and hours in order, without the empty ones; others by key."),
  total: groupStatsSchema,
  names: z
    .object({ model: names, agent: names, repo: names, user: names })
    .optional()
    .describe("Present if the request set names."),
  damaged,
});
export type LogStats = z.output<typeof statsSchema>;

/** The part of the public API that reads the delegation log. A user gets their own lines, and an admin everyone's. */
export const logApi = {
  read_log: {
    summary: "Read a page of the log of ended tasks, checks, refusals and cleanups, newest first.",
    request: logRequestSchema,
    response: logPageSchema,
  },
  get_stats: {
    summary: "Sum up ended tasks by model, agent, user, repository, day or hour: outcomes, tokens, cost and times.",
    request: statsRequestSchema,
    response: statsSchema,
  },
} as const;
