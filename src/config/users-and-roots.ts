import { z } from "zod";
import { SANDBOX_UID, userNameSchema } from "../contract/identifiers.js";
import { dailyCapSchema } from "./models.js";
import { absolutePathSchema } from "./value-schemas.js";

/** Roots are mounted into git helpers at their own path, where these would hide the helper's own programs. */
const SYSTEM_FOLDER = /^\/(usr(\/(bin|lib|lib64|libexec|share))?|bin|sbin|lib|lib64|etc|dev|proc|sys)?$/;

export const reposRootSchema = absolutePathSchema.refine(
  (path) => !SYSTEM_FOLDER.test(path),
  "must be a folder that holds repositories, not a system folder",
);

/** One root or a list. Each is a path, or `{path, local_only}` for one whose code must not reach a remote model. */
export function reposRootListSchema(
  path: z.ZodType<string, string>,
): z.ZodType<{ path: string; local_only: boolean }[]> {
  const marked = z.preprocess(
    (value) => (typeof value === "string" ? { path: value } : value),
    z.strictObject({ path, local_only: z.boolean().default(false) }),
  );
  return z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(marked).min(1));
}

export const uidOrGidSchema = z
  .int()
  .nonnegative()
  .refine((id) => id !== SANDBOX_UID, `must not be ${SANDBOX_UID}, which belongs to the sandbox`);

const userRoot = z
  .string()
  .refine((path) => !path.startsWith("~"), "must be written out, since ~ would be the service's home")
  .pipe(reposRootSchema);

const userSchema = z.strictObject({
  /** A user who only uploads or names URLs needs none of these three. */
  uid: uidOrGidSchema.optional(),
  gid: uidOrGidSchema.optional(),
  repos_root: reposRootListSchema(userRoot).default([]),
  /** Keeps the code that the user uploads from remote models. */
  local_only_uploads: z.boolean().default(false),
  /** When absent, the user may use every model. */
  models: z.array(z.string()).min(1).optional(),
  /** The user's weight when several wait for the same slots. */
  share: z.number().positive().default(1),
  /** Each of its two limits replaces that of `limits.daily_cap`. */
  daily_cap: dailyCapSchema.optional(),
  admin: z.boolean().default(false),
});

function requireWholeAccount({ value, issues }: z.core.ParsePayload<z.output<typeof userSchema>>): void {
  const has = { uid: value.uid !== undefined, gid: value.gid !== undefined, repos_root: value.repos_root.length > 0 };
  const [given, missing] = [true, false].map((wanted) => Object.entries(has).find(([, is]) => is === wanted)?.[0]);
  if (!given || !missing) return;
  const message = `is required with ${given}; someone who only uploads needs none of uid, gid and repos_root`;
  issues.push({ code: "custom", input: value, path: [missing], message });
}

export const usersSchema = z
  .record(userNameSchema, userSchema.check(requireWholeAccount))
  .refine((users) => Object.keys(users).length > 0, "must name a user; leave it out if only the owner uses agentbox");
