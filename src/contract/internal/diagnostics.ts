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
export const engineDiagnosticsApi = {
  examine_engine: { request: z.strictObject({}), response: diagnosticsSchema },
} as const;

export const okDiagnostic = (check: string, message: string): Diagnostic => ({ check, status: "ok", message });
export const skippedDiagnostic = (check: string, message: string): Diagnostic => ({
  check,
  status: "skipped",
  message,
});

export function warningDiagnostic(check: string, message: string, fix: string): Diagnostic {
  return { check, status: "warning", message, fix };
}

export function failedDiagnostic(check: string, message: string, fix: string): Diagnostic {
  return { check, status: "failed", message, fix };
}

/** Our errors read "cause; remedy." One that names no remedy gets `fallback`. */
export function diagnosticFromError(check: string, error: unknown, fallback: string): Diagnostic {
  const [, cause, first, rest] = /^(.+); (\S)(.*)$/s.exec(messageOf(error)) ?? [];
  return cause
    ? failedDiagnostic(check, `${cause}.`, `${first?.toUpperCase()}${rest}`)
    : failedDiagnostic(check, messageOf(error), fallback);
}

/** The findings, or one that says that all is well. */
export function problemsOrOk(findings: Diagnostic[], check: string, message: string): Diagnostic[] {
  return findings.length > 0 ? findings : [okDiagnostic(check, message)];
}
