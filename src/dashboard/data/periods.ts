import type { GroupStats, LogStats } from "../../contract/public/log-api.js";
import { parseTimeFilter, TimeZone, ZONE_OFFSET_STEP_MS } from "../../contract/time-zone.js";
import { formatDateTime, formatDay, formatHourMinute } from "./format.js";

export const HOUR_MS = 3_600_000;

export const BROWSER_TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Each is a value of the CLI's `--since`. */
export const PERIODS = {
  today: "Today",
  yesterday: "Yesterday",
  "this-week": "This week",
  "last-week": "Last week",
  "this-month": "This month",
  "last-month": "Last month",
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  "90d": "Last 90 days",
};
export type Period = keyof typeof PERIODS;

/** The value if it is one of `choices`. It comes from the page's URL, so it may be anything. */
export function choiceIfValid<Key extends string>(
  choices: Record<Key, string>,
  value: string | undefined,
): Key | undefined {
  return value !== undefined && Object.hasOwn(choices, value) ? (value as Key) : undefined;
}

export function periodToFilter(period: Period | undefined): { since?: string; until?: string } {
  return { since: period, until: period === "yesterday" || period?.startsWith("last-") ? period : undefined };
}

export const bucketUnit = (period: Period): "hour" | "day" =>
  ["today", "yesterday", "24h"].includes(period) ? "hour" : "day";

export interface TimeBucket {
  tick: string;
  name: string;
  figures: GroupStats | undefined;
}

/** Each hour or day of a period. The stats leave out those in which nothing ended, and a plot needs them. */
export function buildTimeBuckets(
  period: Period,
  { groups, time_zone }: Pick<LogStats, "groups" | "time_zone">,
  now = Date.now(),
): TimeBucket[] {
  const [zone, unit] = [new TimeZone(time_zone), bucketUnit(period)];
  const [from, end] = (["since", "until"] as const).map((field) => parseTimeFilter(field, period, zone, now)) as [
    number,
    number,
  ];
  const starts = new Map<string, number>();
  for (let at = from; at <= (/^\d/.test(period) ? now : end - 1); at += ZONE_OFFSET_STEP_MS) {
    if (!starts.has(zone.keyOf(unit, at))) starts.set(zone.keyOf(unit, at), at);
  }
  const found = new Map(groups.map((group) => [group.key, group]));
  return [...starts].map(([key, start]) => {
    const at = unit === "hour" ? key : start;
    const [tick, name] = unit === "hour" ? [formatHourMinute, formatDateTime] : [formatDay, formatDay];
    return { tick: tick(at, time_zone), name: name(at, time_zone), figures: found.get(key) };
  });
}
