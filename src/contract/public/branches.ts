import { z } from "zod";
import { agentBranchSchema, commitIdSchema } from "../identifiers.js";
import { delegationListSchema, diffStatsSchema, warningSchema } from "./results.js";
import { FLAG_CODES } from "./review-flags.js";

export const MAX_BRANCH_QUERIES = 2000;

export const MERGE_STATUSES = ["open", "merged", "discarded"] as const;
export type MergeStatus = (typeof MERGE_STATUSES)[number];

/** A task's handle or a batch's id. */
export const handleOrBatchIdSchema = z.string().max(200);

/** A branch as agentbox last delivered it. */
export const branchStateQuerySchema = z.object({
  id: handleOrBatchIdSchema,
  branch: agentBranchSchema,
  commit: commitIdSchema,
  base: commitIdSchema,
  worktree: z.string().max(255).optional().describe("The linked worktree whose HEAD counts."),
  measure: z.boolean().optional().describe("Give its size even if it has not moved."),
});
export type BranchStateQuery = z.output<typeof branchStateQuerySchema>;

/** What a repository says of that branch now. */
export const currentBranchStateSchema = z.object({
  id: handleOrBatchIdSchema,
  branch: agentBranchSchema,
  tip: commitIdSchema.optional().describe("Absent if there is no such branch."),
  merged: z.boolean().optional().describe("Absent if the repository has neither the branch nor its commit."),
  conflicts: z.boolean().optional(),
  unmerged_base: z.boolean().optional(),
  changes: diffStatsSchema.optional(),
});
export type CurrentBranchState = z.output<typeof currentBranchStateSchema>;

export const listedBranchSchema = z.object({
  branch: z.string(),
  handle: z.string().optional(),
  batch_id: z.string().optional().describe("In place of handle, on a batch's integrated branch."),
  label: z.string().optional(),
  repo: z.string(),
  commit: z.string().describe("Its tip now, or else the last commit that was delivered."),
  verdict: z
    .enum(["passed", "failed", "unverified", "incomplete", "running"])
    .describe("Of that commit. incomplete: its agent failed or was cancelled, and no check has run on it."),
  check: z.string().optional().describe("The handle of the standalone check that gave the verdict."),
  moved: z.boolean().optional().describe("Its tip is not a commit that agentbox delivered."),
  changes: diffStatsSchema.optional().describe("Of the whole branch."),
  review_flags: z.array(z.enum(FLAG_CODES)).optional().describe("Of all the agents' work on it."),
  conflicts: z.boolean().optional().describe("With HEAD now. Absent if it is merged or gone, or that is not known."),
  merged: z.boolean().optional().describe("Absent if that is not known."),
  unmerged_base: z
    .boolean()
    .optional()
    .describe("It began on work that is not merged, which changes and review_flags leave out."),
  merged_through: z.string().optional().describe("The integrated branch by which its work was merged."),
  gone: z.boolean().optional().describe("The branch has been deleted."),
  needs_fetch: z.boolean().optional().describe("Its latest work is only on the host."),
});
export type ListedBranch = z.output<typeof listedBranchSchema>;

export const taskAndBranchListSchema = delegationListSchema.extend({
  branches: z.array(listedBranchSchema).optional().describe("If asked for. Those that can be merged come first."),
  warnings: z.array(warningSchema).optional().describe("Repositories that could not be read, and why."),
});
export type TaskAndBranchList = z.output<typeof taskAndBranchListSchema>;

function rank({ gone, merged, verdict, conflicts }: ListedBranch): number {
  if (gone || merged) return gone ? 4 : 3;
  return verdict !== "passed" ? 2 : conflicts === false ? 0 : 1;
}

/** What can be merged comes first, and what has been deleted last. */
export const sortBranches = (branches: ListedBranch[]): ListedBranch[] =>
  branches.toSorted((a, b) => rank(a) - rank(b));

export const handleOrBatchIdOf = ({ handle, batch_id }: ListedBranch): string => handle ?? batch_id ?? "";

export function unknownBranchStateWarning(repo: string, reason: string): z.output<typeof warningSchema> {
  const message = `It is not known what is merged or conflicts in ${JSON.stringify(repo)}. ${reason}`;
  return { code: "branches_not_read", message };
}

export const COMPARISON_TIMEOUT_MESSAGE =
  "Some of its branches took too long to compare; list fewer with limit (--limit).";
