import { EXIT } from "../contract/errors.js";
import { errnoOf } from "../util/errors.js";
import { printable } from "../util/printable.js";

export { shellQuote } from "../util/shell-quote.js";
export { printable };

let readerGone = false;

/** Writes to stdout, which holds results only. */
export function print(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** Waits until what was printed has left. False once the reader has gone. */
export function drained(): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write("", (error) => resolve(!error && !readerGone)));
}

/** Writes one line of progress or diagnosis to stderr. */
export function note(line: string): void {
  process.stderr.write(`${printable(line.trimEnd()).replaceAll("\n", "\\n")}\n`);
}

/** A reader that has gone (`| head`) is no error, but a result that could not be saved is. */
export function surviveClosedPipes(): void {
  process.stderr.on("error", () => {});
  process.stdout.on("error", (error) => {
    readerGone = true;
    if (errnoOf(error) === "EPIPE") return;
    note(`Cannot write to stdout: ${error.message}.`);
    process.exitCode = EXIT.failed;
  });
}
