import { z } from "zod";
import { KIB } from "../../util/units.js";

export const MAX_SKILL_BYTES = 128 * KIB;

/** It becomes a folder's name and the first word of a prompt. */
export const skillNameSchema = z
  .string()
  .refine((name) => /^[A-Za-z0-9][\w-]{0,63}$/.test(name), "must be a name of up to 64 letters, digits, '_' and '-'");

/** A SKILL.md as an agent gets it. The limit is higher, since agentbox may have added to its front matter. */
export const skillSchema = z.strictObject({ name: skillNameSchema, text: z.string().max(4 * MAX_SKILL_BYTES) });
export type Skill = z.output<typeof skillSchema>;
