import stringWidth from "string-width";
import type { Phase, Progress, State } from "../../contract/public/results.js";
import { formatCount } from "../../util/format-count.js";
import { formatElapsedTime, rewordMessageForCli } from "./format.js";
import { escapeCell, renderTable } from "./table.js";
import { shortenName } from "./task-name.js";

interface BoardRow {
  index: number;
  name: string;
  handle: string;
  state: State;
  phase: Phase;
  doing: string;
}

const graphemes = new Intl.Segmenter();

function cutToWidth(text: string, columns: number): string {
  if (stringWidth(text) <= columns) return text;
  let [kept, width] = ["", 0];
  for (const { segment } of graphemes.segment(text)) {
    width += stringWidth(segment);
    if (width >= columns) break;
    kept += segment;
  }
  return columns > 0 ? `${kept}…` : "";
}

const isAtWork = ({ state, phase }: BoardRow): boolean => state === "running" && phase !== "queued";

/** If not all tasks fit, those at work are shown first, then the failed, the waiting and the rest. */
function rank(row: BoardRow): number {
  if (row.state === "running") return isAtWork(row) ? 0 : 2;
  return row.state === "failed" ? 1 : 3;
}

/** What a batch's progress has said so far, as lines for a terminal of a given size. */
export class BatchProgressTable {
  readonly #names: string[];
  readonly #rows = new Map<string, BoardRow>();
  #counts: Progress["batch"];
  /** The latest report that is about no single task, such as an upload or the integration. */
  #note: string | undefined;

  /** `names` are by position in the request, and serve for tasks without a label. */
  constructor(names: string[]) {
    this.#names = names;
  }

  add({ handle, phase, message, batch, untrusted_setup_output: output }: Progress): void {
    this.#counts = batch ?? this.#counts;
    const { task, doing = message } = batch ?? {};
    this.#note = task ? undefined : `${batch || !handle ? "" : `${handle}: `}${doing}`;
    if (!task) return;
    const { index, label, state } = task;
    const name = this.#names[index] ?? shortenName(label ?? "");
    this.#rows.set(handle, { index, name, handle, state, phase, doing: output ? `${doing} | ${output}` : doing });
  }

  render({ columns, rows }: { columns: number; rows: number }, seconds: number): string[] {
    const head = [this.#summary(seconds), ...(this.#note ? [escapeCell(rewordMessageForCli(this.#note))] : [])];
    const all = [...this.#rows.values()];
    const room = rows - head.length;
    // Tasks that ended before the wait began have sent no report.
    const total = Math.max(all.length, this.#counts?.total ?? 0);
    const count = total === all.length && total <= room ? total : Math.min(all.length, Math.max(0, room - 1));
    const byIndex = (a: BoardRow, b: BoardRow): number => a.index - b.index;
    const shown = count < all.length ? all.sort((a, b) => rank(a) - rank(b) || byIndex(a, b)) : all.sort(byIndex);
    const nameColumns = Math.floor(columns / 4);
    const cells = shown
      .slice(0, count)
      .map(({ name, handle, doing }) => [
        "",
        cutToWidth(name, nameColumns),
        handle,
        rewordMessageForCli(doing.slice(0, 4 * columns)),
      ]);
    const lines = [
      ...head,
      ...(count > 0 ? renderTable(cells).split("\n") : []),
      ...(count < total ? [`  and ${formatCount(total - count)} more`] : []),
    ];
    return lines.slice(0, Math.max(0, rows)).map((line) => cutToWidth(line, columns));
  }

  #summary(seconds: number): string {
    const elapsed = seconds < 60 ? `${seconds}s` : formatElapsedTime(seconds);
    if (!this.#counts) return `Starting (${elapsed})`;
    const { id, ended, failed = 0, total } = this.#counts;
    const atWork = [...this.#rows.values()].filter(isAtWork).length;
    const parts = [
      total > 0 ? `${formatCount(ended)} of ${formatCount(total)} ended` : "integrating",
      failed > 0 && `${formatCount(failed)} failed`,
      atWork > 0 && `${formatCount(atWork)} at work`,
      total - ended > atWork && `${formatCount(total - ended - atWork)} waiting`,
    ];
    return escapeCell(`${id}: ${parts.filter(Boolean).join(", ")} (${elapsed})`);
  }
}
