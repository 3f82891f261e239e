import { z } from "zod";

const count = (meaning: string): z.ZodOptional<z.ZodNumber> => z.number().optional().describe(meaning);

/** How often the gateway mended each kind of a model's slips. A kind that never occurred is left out. */
export const mendCountsSchema = z.object({
  text_call: count("Tool calls that the model wrote as text."),
  name: count("Calls whose tool name was nearly right."),
  arguments: count("Calls whose arguments were nearly right."),
  think_tags: count("Replies whose text held reasoning in think tags."),
  go_on: count("Times that the model stopped early and was asked to go on."),
  loop_warning: count("Warnings that the model was repeating itself."),
});
export type MendCounts = z.output<typeof mendCountsSchema>;
export type MendKind = keyof MendCounts;

const MEND_KINDS = mendCountsSchema.keyof().options;

/** Undefined if nothing was mended. */
export function sumMends(...all: (MendCounts | undefined)[]): MendCounts | undefined {
  const sum: MendCounts = {};
  for (const kind of MEND_KINDS) {
    const total = all.reduce((counted, mends) => counted + (mends?.[kind] ?? 0), 0);
    if (total > 0) sum[kind] = total;
  }
  return Object.keys(sum).length > 0 ? sum : undefined;
}
