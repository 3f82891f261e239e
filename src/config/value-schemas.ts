import { isAbsolute } from "node:path";
import { z } from "zod";
import { resolvePath } from "../util/resolve-path.js";
import { addDefaultMinutesUnit, parseBytes, parseDurationMs } from "../util/units.js";
import { withTextKind } from "./yaml/expected-value.js";

/** Converts a value with `parse`, and reports `hint` where that gives nothing. */
export function schemaFromParser<In, Out>(
  input: z.ZodType<In>,
  parse: (value: In) => Out | undefined,
  hint: string,
): z.ZodType<Out> {
  return input.transform((value, context) => {
    const result = parse(value);
    if (result === undefined) context.addIssue({ code: "custom", message: hint });
    return result ?? z.NEVER;
  });
}

export function nonZeroAmountSchema(
  parse: (value: string | number) => number | undefined,
  hint: string,
): z.ZodType<number> {
  return schemaFromParser(z.union([z.string(), z.number()], hint), (value) => parse(value) || undefined, hint);
}

/** Milliseconds, written as `45s`, `20m`, `2h` or a plain number of minutes. */
export const durationMsSchema = nonZeroAmountSchema(
  (value) => parseDurationMs(addDefaultMinutesUnit(value)),
  "must be a duration above zero, such as 45s, 20m or 2h",
);

/** Bytes, written as `512MiB`, `8g` or a plain count. */
export const byteSizeSchema = nonZeroAmountSchema(parseBytes, "must be a size above zero, such as 512MiB or 8GiB");

export const descriptionSchema = withTextKind("note", z.string().max(500));

export const positiveIntSchema = z.int().positive();

export const absolutePathSchema = z
  .string()
  .refine((path) => isAbsolute(path) || /^~(\/|$)/.test(path), "must be an absolute path")
  .transform((path) => resolvePath(path, "/"));

/** A file that the config names; the loader resolves a relative one against the config's folder. */
export const filePathSchema = z.string().min(1);
