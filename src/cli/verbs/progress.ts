import type { Progress } from "../../contract/results.js";
import { note } from "../output.js";

/** Prints each change as a line with the time so far. The daemon's repeats only keep a connection alive. */
export function progressPrinter(): (progress: Progress) => void {
  const startedAt = performance.now();
  let shown = "";
  return ({ handle, message }) => {
    const line = `${handle}: ${message}`;
    if (line !== shown) note(`[${((performance.now() - startedAt) / 1000).toFixed(1).padStart(5)}s] ${line}`);
    shown = line;
  };
}
