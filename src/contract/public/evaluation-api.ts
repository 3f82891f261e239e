import { z } from "zod";
import { FAILURE_KINDS } from "../errors.js";
import { revisionSchema } from "../identifiers.js";
import { batchRequestSchema, MAX_BATCH_TASKS } from "./batch.js";
import {
  checkCommandSchema,
  delegateRequestSchema,
  emptyRequestSchema,
  repositoryFields,
  testReportSchema,
} from "./requests.js";
import { STATES, warningSchema } from "./results.js";

export const MAX_LISTED_TESTS = 200;
export const MAX_TEST_FILES = 1000;
/** A first model and all that `escalate` takes. */
const MAX_MODELS = 9;

const { task, label, wait, ...options } = delegateRequestSchema.shape;
const testNames = z.array(z.string().min(1).max(2000), "must be a list of tests' names").max(MAX_LISTED_TESTS);

const checkOptions = {
  checks: checkCommandSchema.optional().describe("The test command (default: the project's own at each base)"),
  test_report: testReportSchema.optional().describe("Glob of JUnit XML files"),
};

export const evaluationTaskSchema = z.strictObject({
  label: label.describe("Names the task in the report"),
  task: task.unwrap().describe("All that the agent is told"),
  base: revisionSchema.describe("The commit that the agent starts from; it must be in HEAD's history"),
  tests_from: revisionSchema.optional().describe("The commit that has the hidden tests"),
  test_files: z
    .array(z.string().min(1).max(4096), "must be a list of paths")
    .max(MAX_TEST_FILES)
    .optional()
    .describe("Paths or globs to take from it (default: the test files that differ from the base's)"),
  must_pass: testNames.optional().describe("Tests that must be seen to pass"),
  may_fail: testNames.optional().describe("Tests that may fail; no other may"),
  dependencies_as_of: z
    .union([z.iso.date(), z.iso.datetime({ offset: true })], "must be a date such as 2024-05-31")
    .optional()
    .describe("Install no package that was published later"),
  allow_incomplete_setup: z.boolean().optional().describe("Count its tries though a step of its set-up fails"),
  ...checkOptions,
});
export type EvaluationTask = z.output<typeof evaluationTaskSchema>;

const mineRequestSchema = z.strictObject({
  ...repositoryFields,
  count: z.int().positive().max(MAX_BATCH_TASKS).optional().describe("How many tasks to find (default 20)"),
  max_commits: z.int().positive().max(100_000).optional().describe("How many commits to look through (default 2000)"),
  ...checkOptions,
  env: options.env,
});
export type MineCommitsRequest = z.output<typeof mineRequestSchema>;

/** Why a commit is no task, as the end of a sentence about it. */
export const COMMIT_DROP_REASONS = {
  no_parent: "has no parent here",
  no_test_change: "changes no test",
  no_code_change: "changes no code besides tests and docs",
  too_large: "changes over 30 files or 1,000 lines of code",
  no_description: "has a message of under three words, or with a diff in it",
  duplicate: "has the same message as a newer commit",
  no_test_command: "has a parent with no known test command",
  setup_failed: "has a parent whose dependencies do not install",
  passes_on_parent: "has tests that pass on its parent",
  fails_on_commit: "does not pass its own tests",
  fixes_no_test: "fails the same tests as its parent",
  flaky: "has tests that did not give the same result twice",
  no_verdict: "has a check that could not run or did not end",
} as const;
export type CommitDropReason = keyof typeof COMMIT_DROP_REASONS;

const droppedCommitSchema = z.object({
  commit: z.string(),
  subject: z.string().describe("Untrusted."),
  reason: z.enum(Object.keys(COMMIT_DROP_REASONS) as CommitDropReason[]),
  check: z.string().optional().describe("The handle of the check that showed it."),
});
export type DroppedCommit = z.output<typeof droppedCommitSchema>;

const mineResultSchema = z.object({
  repo: z.string(),
  tasks: z.array(z.object(evaluationTaskSchema.shape)).describe("Newest first."),
  dropped: z.array(droppedCommitSchema),
  commits: z.number().describe("How many commits were looked at. Merges are not."),
  tried: z.number().describe("How many of them were tried in the sandbox."),
  seconds: z.number(),
  warnings: z.array(warningSchema),
});
export type MineCommitsResult = z.output<typeof mineResultSchema>;

const names = (max: number): z.ZodArray<z.ZodString> => z.array(z.string().max(200)).min(1).max(max);
const outcomes = z.boolean().optional().describe("Also list every try");

/** The limits and settings of each try. A change of any makes a new try. */
export const evaluationTryOptionsSchema = z.strictObject({
  ...checkOptions,
  timeout: options.timeout,
  max_turns: options.max_turns,
  token_budget: options.token_budget.describe("Token limit of each try"),
  max_cost_usd: options.max_cost_usd.describe("Cost limit of each try"),
  reasoning_effort: options.reasoning_effort,
  use_executor_guide: options.use_executor_guide,
  env: options.env,
});

export const runEvaluationRequestSchema = z.strictObject({
  ...repositoryFields,
  tasks: z.array(evaluationTaskSchema).min(1).max(MAX_BATCH_TASKS),
  agent: names(8).optional().describe("An agent to try (default: claude)"),
  model: names(MAX_MODELS).optional().describe("A model to try with each agent (default: your default model)"),
  tries: z.int().positive().max(100).optional().describe("How often each pair tries each task (default 1)"),
  ...evaluationTryOptionsSchema.shape,
  batch_token_budget: batchRequestSchema.shape.batch_token_budget.describe("Token limit over all tries"),
  batch_max_cost_usd: batchRequestSchema.shape.batch_max_cost_usd.describe("Cost limit over all tries"),
  idempotency_key: options.idempotency_key.describe("With a new key, every try is made again"),
  wait,
  outcomes,
});
export type RunEvaluationRequest = z.output<typeof runEvaluationRequestSchema>;

const pairSchema = z.object({ agent: z.string(), model: z.string() });
export type AgentModelPair = z.output<typeof pairSchema>;

const spendingSchema = z.object({
  cost_usd: z.number().optional().describe("Absent for a remote model with no price. A local one with none costs 0."),
  tokens: z.number(),
  minutes: z.number().describe("In the sandbox, for the agent and its check."),
});
export type Spending = z.output<typeof spendingSchema>;

const countsByKind = z.record(z.string(), z.number());

const pairScoreSchema = pairSchema.extend({
  tasks: z.number().describe("The tasks with a try that counts."),
  tries: z.number().describe("The tries that count."),
  solved: z.number().describe("Those of them that passed the hidden tests."),
  solved_rate: z.number().optional().describe("The mean, over tasks, of the share of tries that solved each."),
  interval: z.array(z.number()).optional().describe("The low and high end of its 95% Wilson interval."),
  solved_in_any_try: z.number().describe("In tasks."),
  spent: spendingSchema.describe("By the tries that count."),
  per_solved: spendingSchema.optional().describe("That, divided by solved."),
  failures: countsByKind,
  not_counted: countsByKind.describe("Tries that ended for a cause which says nothing about the pair."),
  missing: z.number().describe("Tries that have not ended."),
});
export type PairScore = z.output<typeof pairScoreSchema>;

const comparisonSchema = z.object({
  first: pairSchema,
  second: pairSchema,
  wins: z.number().describe("Tasks that the first solved more often."),
  losses: z.number(),
  p_value: z.number().describe("Of the two-sided sign test."),
  differs: z.boolean().describe("False if the sample is too small to tell them apart."),
});
export type PairComparison = z.output<typeof comparisonSchema>;

const ladderSchema = z.object({
  agent: z.string(),
  model: z.string(),
  escalate: z.array(z.string()),
  tasks: z.number().describe("Those that every pair has tried."),
  solved_rate: z.number(),
  per_task: spendingSchema,
  cheapest_in: z.enum(["cost_usd", "tokens"]).describe("Tokens, if a remote model has no price."),
});
export type ModelEscalationOrder = z.output<typeof ladderSchema>;

const tryRowSchema = pairSchema.extend({
  task: z.string().describe("Its label."),
  try: z.number(),
  handle: z.string(),
  solved: z.boolean().optional().describe("Absent if the try does not count."),
  kind: z.enum([...FAILURE_KINDS, "cancelled"]).optional(),
  ...spendingSchema.shape,
});
export type EvaluationTryRow = z.output<typeof tryRowSchema>;

const listedEvaluationSchema = z.object({
  evaluation_id: z.string().describe("Also the id of its batch."),
  state: z.enum(STATES).describe("Completed once every try counts, and failed if some are left to run again."),
  user: z.string(),
  repo: z.string(),
  started_at: z.string(),
  tasks: z.number(),
  tries: z.number().describe("For each task and pair."),
});

const reportSchema = listedEvaluationSchema.extend({
  pairs: z.array(pairScoreSchema).describe("Best first."),
  comparisons: z.array(comparisonSchema),
  ladder: ladderSchema
    .optional()
    .describe("The cheapest of the ladders that solve the most. Absent if none solves any."),
  outcomes: z.array(tryRowSchema).optional(),
  warnings: z.array(warningSchema),
});
export type EvaluationReport = z.output<typeof reportSchema>;

const listSchema = z.object({ evaluations: z.array(listedEvaluationSchema.extend({ pairs: z.array(pairSchema) })) });
export type EvaluationList = z.output<typeof listSchema>;

/** The part of the public API for scoring agents and models on a repository's own history. */
export const evaluationApi = {
  mine_evaluation: {
    summary: "Find commits whose tests fail on their parent and pass on them, as tasks for run_evaluation.",
    request: mineRequestSchema,
    response: mineResultSchema,
  },
  run_evaluation: {
    summary:
      "Score agents and models on tasks with hidden tests. It leaves no branch, and a repeat runs only what is missing.",
    request: runEvaluationRequestSchema,
    response: reportSchema,
  },
  read_evaluation: {
    summary: "Get an evaluation's report as it stands.",
    request: z.strictObject({
      evaluation_id: z.string().max(200).optional().describe("Default: your latest"),
      outcomes,
    }),
    response: reportSchema,
  },
  list_evaluations: {
    summary: "List your latest 100 evaluations, newest first.",
    request: emptyRequestSchema,
    response: listSchema,
  },
} as const;
