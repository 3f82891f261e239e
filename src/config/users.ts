import { z } from "zod";
import { userNameSchema } from "../contract/names.js";
import { dailyCapSchema } from "./model-settings.js";
import { reposRootListSchema, reposRootSchema, uidOrGidSchema } from "./repos-roots.js";

const userRoot = z
  .string()
  .refine((path) => !path.startsWith("~"), "must be written out, since ~ would be the service's home")
  .pipe(reposRootSchema);

const userSchema = z.strictObject({
  uid: uidOrGidSchema,
  gid: uidOrGidSchema,
  repos_root: reposRootListSchema(userRoot),
  /** When absent, the user may use every model. */
  models: z.array(z.string()).min(1).optional(),
  /** The user's weight when several wait for the same slots. */
  share: z.number().positive().default(1),
  /** Each of its two limits replaces that of `limits.daily_cap`. */
  daily_cap: dailyCapSchema.optional(),
  admin: z.boolean().default(false),
});

export const usersSchema = z
  .record(userNameSchema, userSchema)
  .refine((users) => Object.keys(users).length > 0, "must name a user; leave it out if only the owner uses agentbox");
