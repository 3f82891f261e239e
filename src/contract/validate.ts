import type { z } from "zod";
import { AgentboxError } from "./errors.js";

/** One mistake in a value: where it is, and the rest of a sentence that begins with that place. */
export interface ValidationMistake {
  path: PropertyKey[];
  problem: string;
}

type Validated<T> = { ok: true; value: T } | { ok: false; mistake: ValidationMistake };

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping",
  record: "a mapping",
};

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      return issue.input === undefined ? "is required" : `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be one of: ${issue.values.join(", ")}`;
    case "too_small":
      if (issue.origin !== "string" && issue.origin !== "array") {
        return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
      }
      return issue.minimum === 1 ? "must not be empty" : `must have a length of at least ${issue.minimum}`;
    case "too_big":
      return `must ${issue.origin === "string" || issue.origin === "array" ? "have a length of" : "be"} at most ${issue.maximum}`;
    case "invalid_format":
      return issue.format === "regex" ? `must match ${issue.pattern}` : `must be a valid ${issue.format}`;
    default:
      return undefined;
  }
}

function toMistake(issue: z.core.$ZodIssue): ValidationMistake {
  if (issue.code === "unrecognized_keys") {
    return { path: [...issue.path, issue.keys[0] ?? ""], problem: "is not a known key" };
  }
  const detail = issue.code === "invalid_key" ? issue.issues[0]?.message : undefined;
  return { path: issue.path, problem: detail ?? issue.message };
}

/** Checks a value and describes its first mistake. A misspelt key comes first, as it explains the missing one. */
export function validate<S extends z.ZodType>(schema: S, input: unknown): Validated<z.output<S>> {
  const parsed = schema.safeParse(input, { error: describeIssue });
  if (parsed.success) return { ok: true, value: parsed.data };
  const { issues } = parsed.error;
  const first = issues.find((issue) => issue.code === "unrecognized_keys") ?? (issues[0] as z.core.$ZodIssue);
  return { ok: false, mistake: toMistake(first) };
}

export function describeMistake({ path, problem }: ValidationMistake, whole: string): string {
  const place = path.map(String).join(".").slice(0, 200) || whole;
  return `${place} ${problem}.`;
}

/** Parses a request, or throws `invalid_request` with one sentence that names the field. */
export function parseRequest<S extends z.ZodType>(schema: S, input: unknown): z.output<S> {
  const checked = validate(schema, input);
  if (checked.ok) return checked.value;
  throw new AgentboxError("invalid_request", describeMistake(checked.mistake, "The request"));
}
