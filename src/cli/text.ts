// The pieces of the text for people.

export type Line = string | false | undefined;

export const joined = (lines: Line[]): string => lines.filter((line) => typeof line === "string").join("\n");
export const grouped = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
export const seconds = (value: number): string => `${value.toFixed(1)}s`;
export const short = (commit: string): string => commit.slice(0, 12);
export const oneLine = (text: string): string => text.replaceAll("\n", "\\n");
export const row = (name: string, value: Line): Line => (value ? `  ${name.padEnd(10)}${oneLine(value)}` : undefined);

/** Every line of untrusted text stands behind a bar, so that none can pass for one of ours. */
export function quoted(title: string, text: string | undefined): Line {
  if (!text?.trim()) return undefined;
  const lines = text.trimEnd().split(/\r?\n/);
  return `\n${title} (untrusted):\n${lines.map((line) => `  | ${line}`).join("\n")}`;
}

export function table(rows: string[][]): string {
  const widthOf = (column: number): number => Math.max(...rows.map((cells) => cells[column]?.length ?? 0));
  const padded = rows.map((cells) => cells.map((cell, column) => cell.padEnd(widthOf(column))));
  return joined(padded.map((cells) => cells.join("  ").trimEnd()));
}
