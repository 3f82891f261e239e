import { isAbsolute } from "node:path";
import { z } from "zod";
import { resolvePath } from "../util/resolve-path.js";
import { parseBytes, parseDurationMs, withDefaultUnit } from "../util/units.js";

function parsedWith(parse: (value: string | number) => number | undefined, hint: string): z.ZodType<number> {
  return z.union([z.string(), z.number()], hint).transform((value, context) => {
    const parsed = parse(value);
    if (parsed === undefined || parsed <= 0) context.addIssue({ code: "custom", message: hint });
    return parsed ?? 0;
  });
}

/** Milliseconds, written as `45s`, `20m`, `2h` or a plain number of minutes. */
export const durationMsSchema = parsedWith(
  (value) => parseDurationMs(withDefaultUnit(value)),
  "must be a duration above zero, such as 45s, 20m or 2h",
);

/** Bytes, written as `512MiB`, `8g` or a plain count. */
export const byteSizeSchema = parsedWith(parseBytes, "must be a size above zero, such as 512MiB or 8GiB");

export const positiveIntSchema = z.int().positive();

export const absolutePathSchema = z
  .string()
  .refine((path) => isAbsolute(path) || /^~(\/|$)/.test(path), "must be an absolute path")
  .transform((path) => resolvePath(path, "/"));

/** A file that the config names; the loader resolves a relative one against the config's folder. */
export const filePathSchema = z.string().min(1);
