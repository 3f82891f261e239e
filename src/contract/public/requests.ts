import { z } from "zod";
import { formatBytes, KIB, parseDurationMs } from "../../util/units.js";
import { looksLikeGitUrl } from "../git-url.js";
import { revisionSchema } from "../identifiers.js";
import { skillNameSchema } from "./agent-skill.js";
import { OUTPUT_ARTIFACTS, STATES } from "./results.js";
import { taskEnvSchema } from "./task-env.js";
import { costLimitSchema } from "./token-usage.js";
import { uploadedCommitsSchema } from "./upload-api.js";

const durationText = z
  .string("must be a duration with a unit, such as 45s, 20m or 2h")
  .refine((text) => parseDurationMs(text) !== undefined, "must be a duration with a unit, such as 45s, 20m or 2h");

/** A duration such as `20m`. Zero needs no unit, so the number 0 is accepted too. */
export const durationSchema = z.preprocess(
  (value: string): string => ((value as unknown) === 0 ? "0" : value),
  durationText,
);

/** With `upload`, it may be a Windows path. */
const repoPath = z
  .string()
  .refine((path) => !looksLikeGitUrl(path), {
    error: "is a git URL; give it as repo_url (--repo-url) instead",
    abort: true,
  })
  .refine((path) => /^(\/|[a-z]:[\\/]|\\\\)/i.test(path), "must be an absolute path")
  .refine((path) => path.length <= 4096 && !path.includes("\0"), "must be at most 4,096 characters, with no NUL")
  .describe("Absolute path of the repository or a folder in it");

const upload = uploadedCommitsSchema.optional().describe("Set by a client that has uploaded the commits");

/** A repository is a path on the host, a client's uploaded checkout, or a URL. */
export const repositoryFields = {
  repo_path: repoPath.optional().describe(repoPath.description ?? ""),
  repo_url: z.string().max(2000).optional().describe("Or a git URL"),
  upload,
};
export type RepositoryFields = z.output<z.ZodObject<typeof repositoryFields>>;

/** It becomes a part of PATH, where a colon would split it. */
export const pythonEnvPathSchema = z
  .string()
  .refine((path) => /^\/[^\p{Cc}:]{0,4095}$/u.test(path), "must be an absolute path with no ':' or control character");

const shortText = z.string().refine((text) => /^\P{Cc}{1,200}$/u.test(text), "must be one line of 1 to 200 characters");

const prompt = z.string().refine((text) => /\S/.test(text), "is empty; say what the agent should do");
const positive = z.int().positive();
const wait = durationSchema.describe("How long, e.g. 5m; the task runs on");

/** It must fit in one command-line argument. */
export const MAX_ANSWER_SCHEMA_BYTES = 64 * KIB;

function isSmallSchema(schema: object): boolean {
  try {
    return Buffer.byteLength(JSON.stringify(schema)) <= MAX_ANSWER_SCHEMA_BYTES;
  } catch {
    return false;
  }
}

const jsonSchema = z
  .record(z.string(), z.unknown(), "must be a JSON Schema, as an object")
  .refine(isSmallSchema, `must be at most ${formatBytes(MAX_ANSWER_SCHEMA_BYTES)}`);

/** In place of a command, this stands for the project's own test command. */
export const AUTO_CHECKS_KEYWORD = "auto";

export const checkCommandSchema = z
  .string()
  .max(16_000)
  .refine((text) => /\S/.test(text) && !text.includes("\0"), "must be a shell command");

const name = z.string().max(200);

/** Globs as in `.gitignore`, with `{a,b}` and without `!`. */
export const protectedGlobsSchema = z
  .array(
    shortText.refine(
      (glob) => !/^[:!]|(^|\/)\.\.(\/|$)/.test(glob),
      "must be a glob within the repository, such as tests/**",
    ),
  )
  .max(50);

const REPORT_PATH_PROBLEM = "must be a path or glob in the repository or in /tmp, such as reports/*.xml, or false";

export const testReportGlobSchema = shortText.refine(
  (glob) => !/^\/(?!tmp\/|workspace\/)|(^|\/)\.\.(\/|$)/.test(glob),
  REPORT_PATH_PROBLEM,
);

/** Where the check writes JUnit XML. With false, only its exit code counts. */
export const testReportSchema = z.union([testReportGlobSchema, z.literal(false)], REPORT_PATH_PROBLEM);

const MAX_ATTEMPTS = 8;
const pairings = z.array(z.strictObject({ agent: name.optional(), model: name.optional() }));

const publishOptions = {
  pull_request: z.boolean().optional().describe("Open a pull request"),
  push: z.boolean().optional().describe("Push the branch"),
  publish_failed: z.boolean().optional().describe("Push even if it fails"),
};
export type PublishRequest = z.output<z.ZodObject<typeof publishOptions>>;

const fromIssue = positive
  .refine((number) => number < 2 ** 31, "is too large for an issue's number")
  .optional()
  .describe("An issue to use as the task");

/** What a caller may set on any new task. */
const taskOptions = {
  model: z.string().max(200).optional().describe("A name from list_models"),
  label: shortText.optional().describe("Your name for the task"),
  base_ref: revisionSchema.optional().describe("Branch, commit or handle to start from"),
  read_only: z.boolean().optional().describe("Only answer; no changes or branch"),
  include_uncommitted: z.boolean().optional().describe("Include uncommitted changes"),
  timeout: durationSchema.optional().describe("Time limit, e.g. 20m; 0 for the maximum"),
  max_turns: positive.optional().describe("Turn limit (default 60)"),
  token_budget: positive.optional().describe("Token limit"),
  max_cost_usd: costLimitSchema.optional().describe("Cost limit"),
  reasoning_effort: z.string().max(200).optional().describe("A value from dispatch_options"),
  json_schema: jsonSchema.optional().describe("Schema of structured_output"),
  use_executor_guide: z.boolean().optional().describe("Add the working rules (default true)"),
  env: taskEnvSchema.optional().describe("Environment variables; no secrets"),
  python_env: pythonEnvPathSchema.optional().describe("Absolute path of a venv to mount"),
  keep_workspace: z.boolean().optional().describe("Keep the agent's files"),
  checks: z
    .union([checkCommandSchema, z.literal(false)], "must be a shell command, or false for none")
    .optional()
    .describe("Test command, auto or false (default: from .agentbox.yaml)"),
  test_report: testReportSchema.optional().describe("Glob of JUnit XML files"),
  allow_base_failures: z.boolean().optional().describe("Accept tests that already fail"),
  protect: protectedGlobsSchema.optional().describe("Globs whose changes are undone"),
  repair: z.int().nonnegative().optional().describe("Tries at fixing failed checks"),
  escalate: z.array(name).max(8).optional().describe("Models to try next if it fails"),
  attempts: z
    .union(
      [positive.max(MAX_ATTEMPTS), pairings.min(1).max(MAX_ATTEMPTS)],
      `must be a number from 1 to ${MAX_ATTEMPTS}, or a list of as many {agent, model}`,
    )
    .optional()
    .describe("Parallel attempts; the best wins"),
  first_pass: z.boolean().optional().describe("End at the first pass with no flags"),
  ...publishOptions,
  from_issue: fromIssue,
  idempotency_key: shortText.optional().describe("Same key, same task"),
};

const agent = z.string().max(200).describe("claude, or a name from dispatch_options");

/** Only an issue can stand for the text of a task. */
export const taskOrIssueRequiredRule = z.refine<{ task?: string | undefined; from_issue?: number | undefined }>(
  ({ task, from_issue }) => task !== undefined || from_issue !== undefined,
  { path: ["task"], error: "is required" },
);

export const delegateRequestSchema = z.strictObject({
  task: prompt.optional().describe("The whole task: the agent sees only this and the repository's last commit"),
  ...repositoryFields,
  agent: agent.optional(),
  wait: wait.optional(),
  ...taskOptions,
});
export type DelegateRequest = z.input<typeof delegateRequestSchema>;

export const startRequestSchema = z.strictObject({
  agent,
  prompt: prompt.optional().describe("The whole task"),
  ...repositoryFields,
  role: shortText.optional().describe("For the log, e.g. reviewer"),
  skill: skillNameSchema.optional().describe("A skill to invoke"),
  ...taskOptions,
});
export type StartRequest = z.input<typeof startRequestSchema>;

/** Exactly one of the two is required. A handle stands for its conversation's latest invocation. */
const selector = {
  handle: z.string().max(200).optional().describe("The task's handle"),
  invocation_id: z.string().max(200).optional().describe("Or one prompt of it"),
};
export interface TaskSelector {
  handle?: string | undefined;
  invocation_id?: string | undefined;
}

export const taskOrBatchSelectorSchema = z.strictObject({
  ...selector,
  batch_id: name.optional().describe("Or a batch"),
});
export type TaskOrBatchSelector = z.output<typeof taskOrBatchSelectorSchema>;

/** For programs and the CLI. MCP does not list it, since a planner has no room for such a result. */
export const untruncatedOptionSchema = z
  .boolean()
  .optional()
  .describe("Give a batch's whole result, however long it is");

export const cancelRequestSchema = taskOrBatchSelectorSchema.extend({ untruncated: untruncatedOptionSchema });

export const inspectRequestSchema = cancelRequestSchema.extend({
  offset: z.int().nonnegative().optional().describe("Page a batch's rows: 0, then next_offset"),
});
export type BatchPageRequest = Pick<z.output<typeof inspectRequestSchema>, "untruncated" | "offset">;

export const waitRequestSchema = z.strictObject({
  ...cancelRequestSchema.shape,
  condition: z
    .enum(["terminal", "termination_confirmed"])
    .optional()
    .describe("The task's end (default) or its sandbox's"),
  wait: wait.optional(),
});
export type WaitRequest = z.input<typeof waitRequestSchema>;

export const taskSelectorSchema = z.strictObject(selector);

export const continueRequestSchema = z.strictObject({
  handle: z.string().max(200).describe("The task's handle"),
  prompt: prompt.optional().describe("The follow-up"),
  interrupt: z.boolean().optional().describe("Stop it first if it is running"),
  model: taskOptions.model.describe("Go on with another model"),
  from_review: z.boolean().optional().describe("Address the pull request's review"),
  label: taskOptions.label,
  timeout: taskOptions.timeout,
  max_turns: taskOptions.max_turns,
  token_budget: taskOptions.token_budget,
  max_cost_usd: taskOptions.max_cost_usd,
  json_schema: jsonSchema.optional().describe("Replaces the earlier schema"),
  checks: taskOptions.checks.describe("A new test command, or false"),
  test_report: taskOptions.test_report,
  allow_base_failures: taskOptions.allow_base_failures,
  protect: taskOptions.protect,
  repair: taskOptions.repair,
  ...publishOptions,
  idempotency_key: taskOptions.idempotency_key,
  upload,
});
export type ContinueRequest = z.input<typeof continueRequestSchema>;

export const retryRequestSchema = z.strictObject({
  handle: continueRequestSchema.shape.handle,
  model: taskOptions.model.describe("Try with another model"),
  idempotency_key: taskOptions.idempotency_key,
});
export type RetryRequest = z.input<typeof retryRequestSchema>;

export const outputRequestSchema = z.strictObject({
  ...selector,
  run_id: name.optional().describe("Default: the delivered run"),
  artifact: z.enum(OUTPUT_ARTIFACTS).describe("What to read"),
  whole_branch: z.boolean().optional().describe("Diff the whole branch"),
  offset: z.int().nonnegative().optional().describe("First byte: the last next_offset"),
  tail: z
    .union([z.boolean(), positive], "must be true, or a number of bytes")
    .optional()
    .describe("true for the last page, or how many last bytes"),
});
export type OutputRequest = z.input<typeof outputRequestSchema>;

export const listRequestSchema = z.strictObject({
  ...repositoryFields,
  repo_path: repoPath.optional().describe("Only this repository's tasks; an absolute path"),
  state: z.enum(STATES).optional().describe("Only tasks in this state"),
  type: z
    .enum(["delegation", "check"])
    .optional()
    .describe("Only tasks, or only checks (default: tasks, and checks that are running)"),
  limit: positive.max(500).optional().describe("The most entries to return (default 50)"),
  branches: z.boolean().optional().describe("Also say which branches can be merged"),
});
export type ListRequest = z.input<typeof listRequestSchema>;

export const checkRequestSchema = z.strictObject({
  ...repositoryFields,
  repo_path: repoPath.optional().describe("The repository or a folder in it; not needed for a task's branch"),
  handle: revisionSchema.optional().describe("A task's handle"),
  branch: revisionSchema.optional().describe("Or a branch or commit"),
  command: checkCommandSchema.optional().describe("The test command, run with bash -c (default: the project's own)"),
  test_report: taskOptions.test_report,
  setup_from_branch: z
    .boolean()
    .optional()
    .describe("Install the dependencies that the branch itself lists; review them first"),
  timeout: durationSchema.optional().describe("Time limit (default 15m)"),
  wait: durationSchema
    .optional()
    .describe("How long to wait (default: until it ends); the check keeps running after that"),
  env: taskOptions.env,
  python_env: taskOptions.python_env,
});
export type CheckRequest = z.input<typeof checkRequestSchema>;

export const cleanupRequestSchema = z.strictObject({
  ...repositoryFields,
  repo_path: repoPath.optional().describe("The branch's repository; needed only once its task is forgotten"),
  handle: revisionSchema.optional().describe("The task's handle"),
  branch: revisionSchema.optional().describe("Or its branch"),
  force: z.boolean().optional().describe("Also discard work that is not merged or saved"),
});
export type CleanupRequest = z.input<typeof cleanupRequestSchema>;

export const deliverRequestSchema = z.strictObject({
  ...selector,
  repo_path: repoPath.optional().describe("Where the task's repository is now, if it cannot be found"),
  ...publishOptions,
});
export type DeliverRequest = z.input<typeof deliverRequestSchema>;

export const emptyRequestSchema = z.strictObject({});

export const modelListRequestSchema = z.strictObject({
  ...repositoryFields,
  repo_path: repoPath.optional().describe("Also show each model's record in this repository; an absolute path"),
});

export const modelNameRequestSchema = z.strictObject({
  model: z.string().max(200).describe("A name from list_models"),
});
