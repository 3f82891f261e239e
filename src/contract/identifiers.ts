import { z } from "zod";

// These names become folder and container names, so their shape is a security boundary.

export const taskHandleSchema = z.string().regex(/^[a-z0-9][a-z0-9-]{0,63}$/);
export const invocationIdSchema = z.uuid();
export const batchIdSchema = z.string().regex(/^batch-[0-9a-f]{12}$/);
/** Short, because it is part of a socket path and those end at 107 bytes. */
export const runIdSchema = z.string().regex(/^[0-9a-f]{12}$/);
export const userNameSchema = z.string().regex(/^[a-z_][a-z0-9_.-]{0,31}$/i);
export const commitIdSchema = z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/);
export const objectFormatSchema = z.enum(["sha1", "sha256"]);
/** `agent/<handle>`, with a `-2` suffix after a conflict, or `agent-<handle>` where a branch `agent` is in the way. */
export const agentBranchSchema = z.string().regex(/^agent[/-][a-z0-9][a-z0-9-]{0,79}$/);
/** Any revision, as long as git cannot take it for an option. */
export const revisionSchema = z
  .string()
  .min(1)
  .max(200)
  .regex(/^[^-\p{Cc}]\P{Cc}*$/u, "must not start with '-' or hold a control character");

/** The user of an installation that has no `users:`. */
export const DEFAULT_USER_NAME = "owner";
/** The uid and gid of every sandbox. */
export const SANDBOX_UID = 64000;
/** The uid and gid of the helpers that open mirrors, since a user may have none. */
export const MIRROR_UID = 64001;

/** The name of a model, an agent, a service or the like in the config. */
export const configEntryNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w.:-]{0,63}$/, "must be a name of up to 64 letters, digits, '.', ':', '_' and '-'");

export const TOOLCHAIN_NAMES = ["node", "python", "go", "rust", "java", "maven"] as const;
export type ToolchainName = (typeof TOOLCHAIN_NAMES)[number];

/** The name of an admin whose token belongs to no user. It is not a valid user name, so it cannot clash. */
export const USERLESS_ADMIN_NAME = "(admin)";

/** Whoever a model's cost is counted against. */
export const spenderNameSchema = userNameSchema.or(z.literal(USERLESS_ADMIN_NAME));
