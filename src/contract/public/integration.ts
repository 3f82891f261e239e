import { z } from "zod";
import { resultSchema, warningSchema } from "./results.js";
import { FLAG_CODES } from "./review-flags.js";

export const LEFT_OUT_REASONS = [
  "failed",
  "cancelled",
  "cleaned_up",
  "no_changes",
  "dependency_left_out",
  "conflict",
  "breaks_checks",
  "base_failing",
  "checks_not_run",
  "merge_failed",
] as const;
export type LeftOutReason = (typeof LEFT_OUT_REASONS)[number];

const integratedTaskSchema = z.object({
  handle: z.string().optional().describe("Absent for a branch that is no task's."),
  label: z.string().optional(),
  branch: z.string().optional().describe("The task's own branch."),
});
export type IntegratedTask = z.output<typeof integratedTaskSchema>;

const includedSchema = integratedTaskSchema.extend({
  repaired: z.boolean().optional().describe("Its agent changed it to fit the other work."),
  review_flags: z.array(z.enum(FLAG_CODES)).optional(),
});

const leftOutSchema = integratedTaskSchema.extend({
  reason: z.enum(LEFT_OUT_REASONS),
  message: z.string(),
  check: z.string().optional().describe("The handle of the check that failed or could not run."),
});
export type LeftOutTask = z.output<typeof leftOutSchema>;

export const integrationSchema = z.object({
  branch: z.string().optional().describe("Absent if nothing could be included."),
  commit: z.string().optional(),
  base: z.string().optional().describe("The commit that the work was merged onto."),
  checks: resultSchema.shape.checks.describe("Of exactly that commit. Absent if no check ran on it."),
  review_flags: z.array(z.enum(FLAG_CODES)).optional().describe("Those of all included tasks, and of the checks."),
  included: z.array(includedSchema).describe("In the order of their commits."),
  left_out: z.array(leftOutSchema),
  publish: resultSchema.shape.publish,
  pull_request: resultSchema.shape.pull_request,
  warnings: z.array(warningSchema).optional(),
});
export type Integration = z.output<typeof integrationSchema>;

/** Whether the branch lacks none of the work, and was published if that was asked for. */
export const isFullyIntegratedAndPublished = ({ left_out, publish }: Integration): boolean =>
  left_out.every(({ reason }) => reason === "no_changes") && publish?.status !== "held" && publish?.status !== "failed";
