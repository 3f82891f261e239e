import type { Progress } from "../contract/public/results.js";
import { printToStderr } from "./output.js";

/** A set-up can print without pause, and one line in this time shows that it moves. */
const SETUP_LINE_INTERVAL_MS = 3000;

/** Prints each change as a line with the time so far. The daemon's repeats only keep a connection alive. */
export function createProgressPrinter(): (progress: Progress) => void {
  const startedAt = performance.now();
  const printWithTime = (line: string): void =>
    printToStderr(`[${((performance.now() - startedAt) / 1000).toFixed(1).padStart(5)}s] ${line}`);
  let shown = "";
  let last: { output?: string; at: number } = { at: Number.NEGATIVE_INFINITY };
  return ({ handle, message, untrusted_setup_output: output }) => {
    const line = `${handle}: ${message}`;
    if (line !== shown) printWithTime(line);
    shown = line;
    if (!output || output === last.output || performance.now() - last.at < SETUP_LINE_INTERVAL_MS) return;
    printWithTime(`  | ${output}`);
    last = { output, at: performance.now() };
  };
}
