import type { SetupProxyProblems, SetupReport, SetupStep } from "../../contract/internal/environment-api.js";
import { KIB } from "../../util/units.js";

// Reads the lines that images/setup/run-steps.sh prints. An install script can print them too, so only numbers are taken.

const FAILURE_OUTPUT_CHARS = 4 * KIB;
const MAX_LINE_CHARS = 200;
const STEP_LINE = /^\[agentbox\] step (\d{1,3}) of .*\n/gm;

/** The position of the last step that the text shows beginning. */
export function findLastSetupStep(output: string): number | undefined {
  const number = [...output.matchAll(STEP_LINE)].at(-1)?.[1];
  return number ? Number(number) - 1 : undefined;
}

/** What a terminal would show last of the programs' own output. */
export function lastOutputLine(output: string): string | undefined {
  const lines = output.slice(-FAILURE_OUTPUT_CHARS).split(/[\r\n]/);
  return lines.findLast((line) => line.trim() && !line.startsWith("[agentbox]"))?.slice(0, MAX_LINE_CHARS);
}

function outputOfStep(output: string, step: number): string {
  const start = output.indexOf(`[agentbox] step ${step + 1} of `);
  const end = output.indexOf("\n[agentbox] ", start + 1);
  return output.slice(Math.max(start, 0), start < 0 || end < 0 ? undefined : end).slice(-FAILURE_OUTPUT_CHARS);
}

/** A set-up that was cut short has no last line, and then none of its optional steps counts as done. */
export function readSetupReport(
  output: string,
  steps: Pick<SetupStep, "need">[],
  problems: SetupProxyProblems,
): SetupReport {
  const failed = /\[agentbox\] ended; failed steps:([\w ]*)\n$/.exec(output.slice(-KIB))?.[1]?.split(" ");
  const failures = steps.flatMap(({ need }, step) =>
    need === "optional" && (failed?.includes(`${step + 1}`) ?? true)
      ? { step, output: outputOfStep(output, step) }
      : [],
  );
  const version = /^\[agentbox\] installed (\d[\w.]{0,39})$/m.exec(output.slice(-KIB))?.[1];
  return { version: failures.length > 0 ? undefined : version, failures, ...problems };
}
