import { wholePercent } from "../../util/units.js";
import { printable } from "../output.js";

/** On one line, with nothing that a terminal would act on. */
const plain = (text: string): string => printable(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/** What makes a spreadsheet take a cell for a formula. */
const FORMULA = /^([\t\r\n]|\s*[=+\-@])/;

function csvCell(value: unknown): string {
  if (typeof value === "number") return String(value);
  const text = String(value ?? "");
  const safe = plain(FORMULA.test(text) ? `'${text}` : text);
  // Some spreadsheets split at a semicolon too.
  return /[",;]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export const csvRow = (values: unknown[]): string => values.map(csvCell).join(",");

export interface Column<Row> {
  title: string;
  isNumber?: boolean;
  of(row: Row): unknown;
}

/** A table that is printed as its rows come. The first set the widths, and a later one may widen them. */
export class Table<Row> {
  readonly #columns: Column<Row>[];
  readonly #widths: number[];

  constructor(columns: Column<Row>[], first: Row[]) {
    this.#columns = columns;
    this.#widths = columns.map(() => 0);
    for (const row of first) this.row(row);
  }

  header(): string {
    return this.#line(this.#columns.map(({ title }) => title));
  }

  row(row: Row): string {
    return this.#line(this.#columns.map(({ of }) => plain(String(of(row) ?? "-"))));
  }

  #line(cells: string[]): string {
    const padded = cells.map((cell, at) => {
      const width = Math.max(this.#widths[at] ?? 0, cell.length);
      this.#widths[at] = width;
      return this.#columns[at]?.isNumber ? cell.padStart(width) : cell.padEnd(width);
    });
    return padded.join("  ").trimEnd();
  }
}

type Maybe = number | undefined;

export const countText = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

export function tokensText({ total_tokens, estimated }: { total_tokens: number; estimated: boolean }): string {
  return `${estimated ? "~" : ""}${countText(total_tokens)}`;
}

export const usdText = (usd: Maybe): string => (typeof usd === "number" ? `$${usd.toFixed(usd < 1 ? 4 : 2)}` : "-");

export const percentText = (rate: Maybe): string => (rate === undefined ? "-" : `${wholePercent(rate)}%`);

export function secondsText(seconds: Maybe): string {
  if (typeof seconds !== "number") return "-";
  if (seconds < 59.95) return `${seconds.toFixed(1)}s`;
  const [amount, large, small] =
    seconds < 3599.5 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${large}${String(amount % 60).padStart(2, "0")}${small}`;
}
