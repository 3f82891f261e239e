import type { Command } from "commander";
import { EXIT } from "../../contract/errors.js";
import type { Diagnostic } from "../../contract/internal/diagnostics.js";
import { globalsOf, report } from "../command.js";
import { examine } from "../doctor/examine.js";
import { note, print } from "../output.js";
import { onInterrupt } from "../signals.js";

const LABELS = { ok: "ok", skipped: "skip", warning: "WARN", failed: "FAIL" };

function render(finding: Diagnostic): string {
  const line = `${LABELS[finding.status].padEnd(6)}${finding.check}: ${finding.message.replace(/\s*\n\s*/g, " ")}`;
  return "fix" in finding ? `${line}\n      Fix: ${finding.fix}` : line;
}

async function doctor(command: Command): Promise<void> {
  const { config, json } = globalsOf(command);
  const interrupt = new AbortController();
  onInterrupt((exitCode) => {
    if (interrupt.signal.aborted) process.exit(exitCode);
    note("Tidying up.");
    interrupt.abort(exitCode);
  });
  const checks: Diagnostic[] = [];
  for await (const finding of examine(config, interrupt.signal)) {
    if (interrupt.signal.aborted) continue;
    checks.push(finding);
    if (!json) print(render(finding));
  }
  if (interrupt.signal.aborted) process.exit(interrupt.signal.reason);
  const count = (status: Diagnostic["status"]): number => checks.filter((check) => check.status === status).length;
  const passed = count("failed") === 0;
  report(command, { passed, checks }, `\nFailures: ${count("failed")}. Warnings: ${count("warning")}.`);
  if (!passed) process.exitCode = EXIT.checksFailed;
}

export function define(command: Command): void {
  command.action(() => doctor(command));
}
