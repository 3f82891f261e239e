import { clearScreenDown, cursorTo, moveCursor } from "node:readline";
import stringWidth from "string-width";
import type { Progress } from "../contract/public/results.js";
import { BatchProgressTable } from "./render/batch-progress-table.js";

const REDRAW_MS = 250;
/** For a terminal that does not tell its size. */
const USUAL_SIZE = { columns: 80, rows: 24 };

export type Terminal = NodeJS.WritableStream & { columns?: number; rows?: number };

/** Shows a batch's progress in place. `stop` erases it, so that the result takes its place. */
export function showLiveProgress(
  terminal: Terminal,
  names: string[] = [],
): { onProgress(progress: Progress): void; stop(): void } {
  const board = new BatchProgressTable(names);
  const startedAt = performance.now();
  let drawn: string[] = [];
  let heard = false;
  const erase = (): void => {
    if (drawn.length === 0) return;
    // A terminal that was made narrower has wrapped the lines.
    const columns = terminal.columns || USUAL_SIZE.columns;
    const height = drawn.reduce((sum, line) => sum + Math.max(1, Math.ceil(stringWidth(line) / columns)), 0);
    cursorTo(terminal, 0);
    moveCursor(terminal, 0, -height);
    clearScreenDown(terminal);
  };
  const draw = (): void => {
    if (!heard) return;
    // A full line would wrap on some terminals, and the cursor needs a row of its own.
    const size = {
      columns: (terminal.columns || USUAL_SIZE.columns) - 1,
      rows: (terminal.rows || USUAL_SIZE.rows) - 1,
    };
    const lines = board.render(size, Math.floor((performance.now() - startedAt) / 1000));
    if (lines.join("\n") === drawn.join("\n")) return;
    erase();
    terminal.write(lines.map((line) => `${line}\n`).join(""));
    drawn = lines;
  };
  const timer = setInterval(draw, REDRAW_MS).unref();
  return {
    onProgress(progress): void {
      board.add(progress);
      heard = true;
    },
    stop(): void {
      clearInterval(timer);
      erase();
      drawn = [];
    },
  };
}
