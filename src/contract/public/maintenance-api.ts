import { z } from "zod";
import { cleanupRequestSchema, durationSchema } from "./requests.js";

const dryRun = z.boolean().optional().describe("Only say what would be removed");

const keptTaskSchema = z.object({ handle: z.string(), user: z.string(), reason: z.string() });

const gcResultSchema = z.object({
  dry_run: z.boolean(),
  tasks: z.number().describe("Conversations and checks, each with all its records and files."),
  base_checks: z.number(),
  images: z.array(z.string()),
  kept: z.array(keptTaskSchema).describe("Tasks that are old enough, but stay."),
});
export type GcResult = z.output<typeof gcResultSchema>;

const drainResultSchema = z.object({
  draining: z.boolean(),
  running: z.number().describe("Tasks and checks that are queued or at work."),
});
export type DrainResult = z.output<typeof drainResultSchema>;

const mergedCleanupSchema = z.object({
  repo: z.string(),
  dry_run: z.boolean(),
  deleted: z.array(z.object({ branch: z.string(), commit: z.string().optional() })),
  kept: z.array(z.object({ branch: z.string(), reason: z.string() })).describe("Merged, but not deleted."),
});
export type MergedCleanup = z.output<typeof mergedCleanupSchema>;

/** The part of the public API that keeps an installation in order. */
export const maintenanceApi = {
  cleanup_merged: {
    summary: "Delete a repository's merged agent branches and their scratch files. A squash or a rebase counts.",
    request: z.strictObject({
      repo_path: cleanupRequestSchema.shape.repo_path,
      older_than: durationSchema.optional().describe("Only branches whose last commit is this old, e.g. 14d"),
      dry_run: dryRun,
    }),
    response: mergedCleanupSchema,
  },
  drain: {
    summary: "Refuse new work, also after a restart, and wait for the tasks that were accepted. For admins.",
    request: z.strictObject({
      undo: z.boolean().optional().describe("Accept new work again"),
      wait: durationSchema
        .optional()
        .describe("How long to wait for the tasks, 0 for not at all (default: until they end)"),
    }),
    response: drainResultSchema,
  },
  gc: {
    summary:
      "Remove old tasks' records and files, and unused images. Never the log, a branch or unsaved work. For admins.",
    request: z.strictObject({
      older_than: durationSchema.optional().describe("What ended this long ago, e.g. 7d (default: limits.retention)"),
      dry_run: dryRun,
    }),
    response: gcResultSchema,
  },
} as const;
