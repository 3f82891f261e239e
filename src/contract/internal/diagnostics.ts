import { z } from "zod";
import { messageOf } from "../../util/errors.js";

const named = { check: z.string(), message: z.string() };

/** One line of `agentbox doctor`. A warning or a failure cannot be without its fix. */
const diagnosticSchema = z.union([
  z.object({ ...named, status: z.enum(["ok", "skipped"]) }),
  z.object({ ...named, status: z.enum(["warning", "failed"]), fix: z.string() }),
]);
export type Diagnostic = z.output<typeof diagnosticSchema>;

export const diagnosticsSchema = z.object({ findings: z.array(diagnosticSchema) });

/** The launcher's call for `agentbox doctor`: the engine, the images, the agents and the GPUs. */
export const examineApi = { examine_engine: { request: z.strictObject({}), response: diagnosticsSchema } } as const;

export const ok = (check: string, message: string): Diagnostic => ({ check, status: "ok", message });
export const skipped = (check: string, message: string): Diagnostic => ({ check, status: "skipped", message });

export function warning(check: string, message: string, fix: string): Diagnostic {
  return { check, status: "warning", message, fix };
}

export function failed(check: string, message: string, fix: string): Diagnostic {
  return { check, status: "failed", message, fix };
}

/** Our errors read "cause; remedy." One that names no remedy gets `fallback`. */
export function failedBy(check: string, error: unknown, fallback: string): Diagnostic {
  const [, cause, first, rest] = /^(.+); (\S)(.*)$/s.exec(messageOf(error)) ?? [];
  return cause
    ? failed(check, `${cause}.`, `${first?.toUpperCase()}${rest}`)
    : failed(check, messageOf(error), fallback);
}

/** The findings, or one that says that all is well. */
export function orOk(findings: Diagnostic[], check: string, message: string): Diagnostic[] {
  return findings.length > 0 ? findings : [ok(check, message)];
}
