import { z } from "zod";
import { errorMessage } from "../../util/errors.js";
import { splitCauseAndAdvice } from "../next-step-advice.js";

const named = { check: z.string(), message: z.string() };

/** One line of `agentbox doctor`. A warning or a failure always comes with a fix. */
const diagnosticSchema = z.union([
  z.object({ ...named, status: z.enum(["ok", "skipped"]) }),
  z.object({ ...named, status: z.enum(["warning", "failed"]), fix: z.string() }),
]);
export type Diagnostic = z.output<typeof diagnosticSchema>;

export const diagnosticsSchema = z.object({ findings: z.array(diagnosticSchema) });

export const okDiagnostic = (check: string, message: string): Diagnostic => ({ check, status: "ok", message });

export function skippedDiagnostic(check: string, message: string): Diagnostic {
  return { check, status: "skipped", message };
}

export function warningDiagnostic(check: string, message: string, fix: string): Diagnostic {
  return { check, status: "warning", message, fix };
}

export function failedDiagnostic(check: string, message: string, fix: string): Diagnostic {
  return { check, status: "failed", message, fix };
}

/** An error whose message gives no advice gets `defaultFix`. */
export function diagnosticFromError(check: string, error: unknown, defaultFix: string): Diagnostic {
  const { cause, advice = defaultFix } = splitCauseAndAdvice(errorMessage(error));
  return failedDiagnostic(check, cause, advice);
}

/** The problems, or if there are none, one line that says that the check passed. */
export function problemsOrOk(problems: Diagnostic[], check: string, message: string): Diagnostic[] {
  return problems.length > 0 ? problems : [okDiagnostic(check, message)];
}
