import { z } from "zod";
import { agentBranchSchema, commitIdSchema, revisionSchema } from "../identifiers.js";
import { MAX_COMMIT_MESSAGE_CHARS } from "./helper-constants.js";

export const MAX_CONTRIBUTIONS = 1000;

const authorSchema = z.strictObject({ name: z.string().max(200), email: z.string().max(200) });

/** All that changed from `base` to `tip`, and the commit that it becomes. Without an author, agentbox is the author. */
export const contributionSchema = z.strictObject({
  base: commitIdSchema,
  tip: commitIdSchema,
  message: z.string().max(MAX_COMMIT_MESSAGE_CHARS),
  author: authorSchema.optional(),
});
export type Contribution = z.output<typeof contributionSchema>;

const outcomeSchema = z.discriminatedUnion("status", [
  z.object({ status: z.literal("applied"), commit: commitIdSchema }),
  /** It changes nothing, or its work is there already. */
  z.object({ status: z.literal("empty") }),
  /** `paths` names the first few of `count` files, and is untrusted. */
  z.object({ status: z.literal("conflict"), paths: z.array(z.string()), count: z.int() }),
  /** The contribution at the index `needs` was not merged. */
  z.object({ status: z.literal("skipped"), needs: z.int() }),
  /** The repository lacks its commits, or files that the merge must read. */
  z.object({ status: z.literal("unreadable") }),
]);
export type MergeOutcome = z.output<typeof outcomeSchema>;

/** `description` is git's, and untrusted like `path`. A conflict with `markers` has them in the file. */
const conflictSchema = z.object({ path: z.string(), markers: z.boolean(), description: z.string() });
export type Conflict = z.output<typeof conflictSchema>;

/** The launcher's calls that merge, without the fields that name the user and the repository. */
export const mergeCallSchemas = {
  read: {
    request: {
      onto: commitIdSchema,
      /** `known` is a task's work as it was delivered, which counts if `ref` is gone or has not moved. */
      branches: z
        .array(
          z.strictObject({
            ref: revisionSchema,
            known: z.strictObject({ base: commitIdSchema, tip: commitIdSchema }).optional(),
          }),
        )
        .max(MAX_CONTRIBUTIONS),
    },
    response: z.object({
      /** The message is empty where `known` was given. `unrelated`: it shares no history with `onto`. */
      branches: z.array(z.union([contributionSchema, z.object({ problem: z.enum(["missing", "unrelated"]) })])),
    }),
  },
  merge: {
    request: {
      onto: commitIdSchema,
      /** `needs` holds the indexes of earlier contributions. */
      contributions: z
        .array(contributionSchema.extend({ needs: z.array(z.int().nonnegative()).optional() }))
        .max(MAX_CONTRIBUTIONS),
      /** Of the commits, in epoch seconds, so that a repeat gives the same ids. */
      date: z.int(),
      /** Moves this branch to the result, by the rules of `deliver`. */
      branch: z.strictObject({ name: agentBranchSchema, expected: commitIdSchema.optional() }).optional(),
    },
    response: z.object({
      /** The last commit that was made, or else `onto`. */
      commit: commitIdSchema,
      outcomes: z.array(outcomeSchema),
      /** The name that the branch got, which differs if the user has moved it or checked it out. */
      branch: agentBranchSchema.optional(),
    }),
  },
  start: {
    request: { onto: commitIdSchema, contribution: contributionSchema, date: z.int() },
    response: z.object({
      commit: commitIdSchema,
      /** The first few of `count`. */
      conflicts: z.array(conflictSchema),
      count: z.int(),
    }),
  },
} as const;

export type MergeCallName = keyof typeof mergeCallSchemas;
export type MergeCallRequest<N extends MergeCallName> = z.output<z.ZodObject<(typeof mergeCallSchemas)[N]["request"]>>;
export type MergeCallResponse<N extends MergeCallName> = z.output<(typeof mergeCallSchemas)[N]["response"]>;
