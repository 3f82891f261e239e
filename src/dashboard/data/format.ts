import { wholePercent } from "../../util/units.js";

export { formatCount, pluralize } from "../../util/format-count.js";

/** Shown for a missing figure, such as the cost of a model without a price. */
export const NO_VALUE_TEXT = "–";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const formatCompactNumber = (value: number): string => COMPACT.format(value);
export const formatPercent = (share?: number): string =>
  share === undefined ? NO_VALUE_TEXT : `${wholePercent(share)}%`;
export const formatSpeed = (tokensPerSecond?: number): string =>
  tokensPerSecond === undefined ? NO_VALUE_TEXT : formatCompactNumber(tokensPerSecond);
export const underscoresToSpaces = (code: string): string => code.replaceAll("_", " ");
export const baseName = (path: string): string => path.split("/").findLast(Boolean) ?? path;

/** Always to the cent, so that figures can be compared at a glance. Only single requests are given more digits. */
export function formatUsd(value?: number, digits = 2): string {
  if (value === undefined) return NO_VALUE_TEXT;
  const least = 10 ** -digits;
  const text = (usd: number): string =>
    `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
  return value > 0 && value < least / 2 ? `<${text(least)}` : text(value);
}

/** Says so if the cost leaves out work on a model without a price. */
export function formatCost(usd: number | undefined, unpricedTokens = 0): string {
  return `${formatUsd(usd)}${usd !== undefined && unpricedTokens > 0 ? " + unpriced" : ""}`;
}

export function formatElapsedTime(seconds?: number): string {
  if (seconds === undefined) return NO_VALUE_TEXT;
  if (seconds < 9.95) return `${Math.max(0, seconds).toFixed(1)}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

export const secondsBetween = (from: string, to?: string): number =>
  ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;

type Moment = string | number | Date;
/** Its times are in the browser's zone, unless it is given one. */
const formatter = (options: Intl.DateTimeFormatOptions): ((at: Moment, zone?: string) => string) => {
  const formats = new Map<string | undefined, Intl.DateTimeFormat>();
  return (at, timeZone) => {
    const format = formats.get(timeZone) ?? new Intl.DateTimeFormat("en", { hourCycle: "h23", timeZone, ...options });
    formats.set(timeZone, format);
    return format.format(new Date(at));
  };
};
export const formatDay = formatter({ month: "short", day: "numeric" });
export const formatHourMinute = formatter({ hour: "2-digit", minute: "2-digit" });
export const formatTimeOfDay = formatter({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const formatDateTime = (at: Moment, zone?: string): string =>
  `${formatDay(at, zone)}, ${formatHourMinute(at, zone)}`;

/** Spells out invisible and direction characters, which could hide or reorder text. */
export function escapeInvisible(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16).toUpperCase();
    return `‹U+${code.padStart(4, "0")}›`;
  });
}

/** What a program printed, without its colours. */
export function cleanTerminalOutput(text: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: a colour begins with the escape character
  const plain = text.replace(/\x1b\[[\d;]*m/g, "");
  return escapeInvisible(plain.replaceAll("\r\n", "\n").trimEnd());
}
