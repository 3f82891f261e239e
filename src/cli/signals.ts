import { isatty } from "node:tty";
import type { Command } from "commander";
import { AgentboxError, hasCode } from "../contract/errors.js";
import { readGlobalFlags } from "./command-helpers.js";
import { printJson, printToStderr } from "./output.js";

const EXIT_CODES = { SIGINT: 130, SIGTERM: 143 } as const;

/** Calls back on each SIGINT or SIGTERM, with the exit code that stands for it. */
export function onInterrupt(listener: (exitCode: number) => void): void {
  for (const [signal, exitCode] of Object.entries(EXIT_CODES)) process.on(signal, () => listener(exitCode));
}

/** A SIGHUP asks for a reload, unless it comes because the terminal has closed: that one ends the process as usual. */
export function onReloadSignal(reload: () => void): void {
  const terminals = [0, 1, 2].filter(isatty);
  process.on("SIGHUP", () => {
    if (terminals.every(isatty)) return reload();
    // Not `process.exit`, in which Node crashes as it restores a terminal that is gone.
    process.removeAllListeners("SIGHUP").kill(process.pid, "SIGHUP");
  });
}

/** Aborts on the first SIGINT or SIGTERM, with the exit code as its reason. A second one ends the process. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  onInterrupt((exitCode) => (controller.signal.aborted ? process.exit(exitCode) : controller.abort(exitCode)));
  return controller.signal;
}

/** Says why a command ends early, and exits with the code of the `interruptSignal` that fired. */
export function reportInterruption(signal: AbortSignal, error: AgentboxError, asJson: boolean | undefined): void {
  printToStderr(error.message);
  if (asJson) printJson(error);
  process.exitCode = signal.reason;
}

/** On SIGINT or SIGTERM, `work` gets to clean up before `sentence` is printed, unless it says itself how to go on. */
export async function runInterruptibly(
  command: Command,
  sentence: string | (() => string),
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const signal = interruptSignal();
  await work(signal).catch((thrown) => {
    if (!signal.aborted) throw thrown;
    const text = typeof sentence === "string" ? sentence : sentence();
    const error = hasCode(thrown, "interrupted") ? thrown : new AgentboxError("interrupted", text);
    reportInterruption(signal, error, readGlobalFlags(command).json);
  });
}
