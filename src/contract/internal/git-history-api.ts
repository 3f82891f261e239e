import { z } from "zod";
import { commitIdSchema, revisionSchema } from "../identifiers.js";
import { MAX_BATCH_TASKS } from "../public/batch.js";
import { MAX_TEST_FILES } from "../public/evaluation-api.js";
import { checkCommandSchema } from "../public/requests.js";

export const MAX_COMMITS_PER_READ = 100;

const paths = z.array(z.string().max(4096)).max(MAX_TEST_FILES);

/** All of its text is untrusted. */
const historyCommitSchema = z.object({
  commit: commitIdSchema,
  /** With its commit date, in epoch seconds. */
  parent: z.object({ commit: commitIdSchema, date: z.int() }).optional(),
  message: z.string(),
  /** Empty if there are too many. */
  test_files: paths,
  test_file_count: z.int(),
  /** Of the files that are neither tests nor docs. */
  code_files: z.int(),
  code_lines: z.int(),
  /** The start of its changes to the tests. */
  test_patch: z.string(),
});
export type HistoryCommit = z.output<typeof historyCommitSchema>;

const resolvedTaskSchema = z.union([
  z.object({ base: commitIdSchema, tests_from: commitIdSchema, test_files: paths }),
  z.object({
    problem: z.enum([
      "no_base",
      "base_not_in_history",
      "no_tests_from",
      "no_test_files",
      "too_many_files",
      "outside_content",
      "unmatched",
    ]),
    /** The entry of `test_files` that matches nothing. */
    index: z.int().optional(),
  }),
]);
export type ResolvedEvaluationTask = z.output<typeof resolvedTaskSchema>;

/** The launcher's calls for evaluations, without the fields that name the user and the repository. */
export const gitHistoryCallSchemas = {
  read: {
    request: { head: commitIdSchema, skip: z.int().nonnegative(), count: z.int().positive().max(MAX_COMMITS_PER_READ) },
    response: z.object({ commits: z.array(historyCommitSchema) }),
  },
  resolve: {
    request: {
      head: commitIdSchema,
      tasks: z
        .array(
          z.strictObject({ base: revisionSchema, tests_from: revisionSchema.optional(), test_files: paths.optional() }),
        )
        .max(MAX_BATCH_TASKS),
    },
    response: z.object({ tasks: z.array(resolvedTaskSchema) }),
  },
  addTests: {
    request: {
      /** The work to check. What it did to the tests and the check's settings since `base` is undone. */
      commit: commitIdSchema,
      base: commitIdSchema,
      tests_from: commitIdSchema,
      test_files: paths,
      checks: checkCommandSchema,
    },
    response: z.object({ commit: commitIdSchema }),
  },
} as const;

type CallName = keyof typeof gitHistoryCallSchemas;
export type HistoryCallRequest<N extends CallName> = z.output<
  z.ZodObject<(typeof gitHistoryCallSchemas)[N]["request"]>
>;
export type HistoryCallResponse<N extends CallName> = z.output<(typeof gitHistoryCallSchemas)[N]["response"]>;
