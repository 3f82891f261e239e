import { EXIT } from "../contract/errors.js";
import { errnoOf } from "../util/errors.js";
import { printable } from "../util/printable.js";

let readerGone = false;

/** Writes to stdout, which holds results only. */
export function printLine(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function printJson(value: unknown): void {
  printLine(JSON.stringify(value));
}

/** Waits until everything printed has been written. False if stdout has been closed. */
export function flushStdout(): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write("", (error) => resolve(!error && !readerGone)));
}

/** Writes one line of progress or diagnosis to stderr. */
export function printToStderr(line: string): void {
  process.stderr.write(`${printable(line.trimEnd()).replaceAll("\n", "\\n")}\n`);
}

/** A closed pipe (`| head`) is not an error, but any other failure to write the result is. */
export function handleOutputErrors(): void {
  process.stderr.on("error", () => {});
  process.stdout.on("error", (error) => {
    readerGone = true;
    if (errnoOf(error) === "EPIPE") return;
    printToStderr(`Cannot write to stdout: ${error.message}.`);
    process.exitCode = EXIT.failed;
  });
}
