// Helpers for the text that the CLI prints for people.
import { wholePercent } from "../../util/units.js";

/** `joinLines` leaves out a line that is `false` or undefined. */
export type MaybeLine = string | false | undefined;

export const joinLines = (lines: MaybeLine[]): string => lines.filter((line) => typeof line === "string").join("\n");
export const formatCount = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
export const pluralize = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatSeconds = (value: number): string => `${value.toFixed(1)}s`;
export const shortSha = (commit: string): string => commit.slice(0, 12);
export const escapeNewlines = (text: string): string => text.replaceAll("\n", "\\n");
export const fieldLine = (name: string, value: MaybeLine): MaybeLine =>
  value ? `  ${name.padEnd(10)}${escapeNewlines(value)}` : undefined;

/** Prefixes every line of untrusted text with a bar, so that none can be mistaken for our own output. */
export function quoteUntrusted(title: string, text: string | undefined): MaybeLine {
  if (!text?.trim()) return undefined;
  const lines = text.trimEnd().split(/\r?\n/);
  return `\n${title} (untrusted):\n${lines.map((line) => `  | ${line}`).join("\n")}`;
}

export function formatTokens({ total_tokens, estimated }: { total_tokens: number; estimated: boolean }): string {
  return `${estimated ? "~" : ""}${formatCount(total_tokens)}`;
}

export const formatUsd = (usd: number | undefined): string =>
  typeof usd === "number" ? `$${usd.toFixed(usd < 1 ? 4 : 2)}` : "-";

export const formatPercent = (rate: number | undefined): string =>
  rate === undefined ? "-" : `${wholePercent(rate)}%`;

export function formatElapsedTime(formatSeconds: number | undefined): string {
  if (typeof formatSeconds !== "number") return "-";
  if (formatSeconds < 59.95) return `${formatSeconds.toFixed(1)}s`;
  const [amount, large, small] =
    formatSeconds < 3599.5 ? [Math.round(formatSeconds), "m", "s"] : [Math.round(formatSeconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${large}${String(amount % 60).padStart(2, "0")}${small}`;
}
