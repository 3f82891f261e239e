import type { GroupStats, LogStats } from "../../contract/public/log-api.js";
import { formatDateTime, formatDay, formatHourMinute } from "./format.js";

export const HOUR_MS = 3_600_000;

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const PERIODS = { "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "90d": "Last 90 days" };
export type Period = keyof typeof PERIODS;

/** The value if it is one of `choices`. It comes from the page's URL, so it may be anything. */
export function choiceIfValid<Key extends string>(
  choices: Record<Key, string>,
  value: string | undefined,
): Key | undefined {
  return value !== undefined && Object.hasOwn(choices, value) ? (value as Key) : undefined;
}

/** The starts of a period's hours or local days, the current one last. */
export function bucketStarts(period: Period, now: Date): Date[] {
  const length = Number.parseInt(period, 10);
  const hour = now.getTime() - (now.getMinutes() * 60 + now.getSeconds()) * 1000 - now.getMilliseconds();
  return Array.from({ length }, (_, index) => length - 1 - index).map((back) =>
    period === "24h"
      ? new Date(hour - back * HOUR_MS)
      : new Date(now.getFullYear(), now.getMonth(), now.getDate() - back),
  );
}

export interface TimeBucket {
  tick: string;
  name: string;
  figures: GroupStats | undefined;
}

/** The stats leave out the hours and days in which nothing ended; a plot needs them. */
export function fillBuckets(starts: Date[], { by, groups }: Pick<LogStats, "by" | "groups">): TimeBucket[] {
  const hourly = by === "hour";
  const found = new Map(groups.map((group) => [Date.parse(hourly ? group.key : `${group.key}T00:00`), group]));
  return starts.map((start) => ({
    tick: hourly ? formatHourMinute(start) : formatDay(start),
    name: hourly ? formatDateTime(start) : formatDay(start),
    figures: found.get(start.getTime()),
  }));
}
