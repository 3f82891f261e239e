import { z } from "zod";
import { SANDBOX_UID } from "../contract/names.js";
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
