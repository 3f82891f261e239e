import { type Command, InvalidArgumentError } from "commander";
import { EXIT_CODES } from "../../contract/errors.js";
import type { Diagnostic } from "../../contract/internal/diagnostics.js";
import { addDefaultMinutesUnit, parseDurationMs } from "../../util/units.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { runDoctorChecks } from "../doctor/run-checks.js";
import { DEFAULT_SMOKE_TEST_WAIT_MS } from "../doctor/smoke-test.js";
import { printLine, printToStderr } from "../output.js";
import { interruptSignal } from "../signals.js";

const LABELS = { ok: "ok", skipped: "skip", warning: "WARN", failed: "FAIL" };

function render(diagnostic: Diagnostic): string {
  const line = `${LABELS[diagnostic.status].padEnd(6)}${diagnostic.check}: ${diagnostic.message.replace(/\s*\n\s*/g, " ")}`;
  return "fix" in diagnostic ? `${line}\n      Fix: ${diagnostic.fix}` : line;
}

function parseWait(text: string): number {
  const ms = parseDurationMs(addDefaultMinutesUnit(text));
  if (!ms) throw new InvalidArgumentError("Give a duration such as 90s or 10m.");
  return ms;
}

export default function defineDoctorCommand(command: Command): void {
  command.option(
    "--wait <duration>",
    `How long the trial task may take (default: ${DEFAULT_SMOKE_TEST_WAIT_MS / 1000}s, or 5m in a cluster)`,
    parseWait,
  );
  command.action(async ({ wait }: { wait?: number }) => {
    const { config, json } = readGlobalFlags(command);
    const signal = interruptSignal();
    signal.addEventListener("abort", () => printToStderr("Cleaning up."));
    const checks: Diagnostic[] = [];
    for await (const diagnostic of runDoctorChecks(config, signal, wait)) {
      if (signal.aborted) continue;
      checks.push(diagnostic);
      if (!json) printLine(render(diagnostic));
    }
    if (signal.aborted) process.exit(signal.reason);
    const count = (status: Diagnostic["status"]): number => checks.filter((check) => check.status === status).length;
    const passed = count("failed") === 0;
    printResult(command, { passed, checks }, `\nFailures: ${count("failed")}. Warnings: ${count("warning")}.`);
    if (!passed) process.exitCode = EXIT_CODES.checksFailed;
  });
}
