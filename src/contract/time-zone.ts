import { parseDurationMs } from "../util/units.js";
import { AgentboxError } from "./errors.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
/** Every zone's offset is a multiple of this, and changes at one. */
export const ZONE_OFFSET_STEP_MS = 15 * MINUTE_MS;

const DATE_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d{1,3})?)?)(Z|[+-]\d\d:\d\d)?)?$/;

function offsetFormatter(timeZone: string): Intl.DateTimeFormat {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    const sentence = `There is no time zone ${JSON.stringify(timeZone.slice(0, 100))}; give one such as UTC or Europe/Berlin.`;
    throw new AgentboxError("invalid_request", sentence);
  }
}

/** Converts between epoch milliseconds and a time zone's local time. */
export class TimeZone {
  readonly name: string;
  readonly #formatter: Intl.DateTimeFormat;
  #last = { step: Number.NaN, offset: "+00:00" };

  constructor(name = "UTC") {
    this.name = name;
    this.#formatter = offsetFormatter(name);
  }

  /** As `+01:00`. */
  offsetAt(ms: number): string {
    const step = Math.floor(ms / ZONE_OFFSET_STEP_MS);
    if (step !== this.#last.step) {
      this.#last = { step, offset: /GMT([+-]\d\d:\d\d)/.exec(this.#formatter.format(ms))?.[1] ?? "+00:00" };
    }
    return this.#last.offset;
  }

  /** As `2026-01-31T08:00:00`. */
  clockAt(ms: number): string {
    return new Date(ms + this.#offsetMs(ms)).toISOString().slice(0, 19);
  }

  /** What `stats` calls the day or the hour of a moment. */
  keyOf(unit: "day" | "hour", ms: number): string {
    const clock = this.clockAt(ms);
    return unit === "day" ? clock.slice(0, 10) : `${clock.slice(0, 13)}:00${this.offsetAt(ms)}`;
  }

  /**
   * `clock` is a local time, parsed as if it were UTC. Around a daylight-saving change, a repeated time means its first
   * occurrence, and a skipped time moves forward.
   */
  toEpochMs(clock: number): number {
    const [early, late] = [clock - this.#offsetMs(clock - DAY_MS), clock - this.#offsetMs(clock + DAY_MS)];
    return [early, late].find((ms) => ms + this.#offsetMs(ms) === clock) ?? early;
  }

  #offsetMs(ms: number): number {
    return -Date.parse(`1970-01-01T00:00${this.offsetAt(ms)}`);
  }
}

/** The local midnight at which a named period begins, or the one that is `later` periods on. Weeks begin on Monday. */
function findCalendarPeriod(name: string, today: Date, later: number): number | undefined {
  const [, which, unit] = /^(this|last)[- ](week|month)$/.exec(name) ?? [];
  const step = later - Number(which === "last" || name === "yesterday");
  if (name === "today" || name === "yesterday") return today.getTime() + step * DAY_MS;
  if (unit === "week") return today.getTime() + (7 * step - ((today.getUTCDay() + 6) % 7)) * DAY_MS;
  return unit === "month" ? Date.UTC(today.getUTCFullYear(), today.getUTCMonth() + step) : undefined;
}

function parse(text: string, isEnd: boolean, zone: TimeZone, now: number): number {
  const ago = parseDurationMs(text);
  if (ago !== undefined) return Math.max(0, now - ago);
  const named = findCalendarPeriod(text, new Date(zone.clockAt(now).slice(0, 10)), Number(isEnd));
  if (named !== undefined) return zone.toEpochMs(named);
  const [, date, time, offset] = DATE_TIME.exec(text) ?? [];
  const midnight = new Date(`${date}T00:00Z`);
  // `Date` takes 30 February for a day in March.
  if (!date || !midnight.toJSON()?.startsWith(date)) return Number.NaN;
  if (!time) return zone.toEpochMs(midnight.getTime() + Number(isEnd) * DAY_MS);
  const ms = Date.parse(`${date}T${time}${offset ?? "Z"}`);
  return offset || Number.isNaN(ms) ? ms : zone.toEpochMs(ms);
}

/** Reads `12h`, `today`, a date or a time as epoch milliseconds. A day, a week or a month in `until` stands for its end. */
export function parseTimeFilter(field: "since" | "until", text: string, zone: TimeZone, now: number): number {
  const ms = parse(text, field === "until", zone, now);
  if (!Number.isNaN(ms)) return ms;
  const forms =
    "a time ago such as 12h or 7d, today, yesterday, this-week, last-week, this-month, last-month, 2026-01-31 or 2026-01-31T08:00";
  throw new AgentboxError("invalid_request", `${field} must be ${forms}, not ${JSON.stringify(text.slice(0, 100))}.`);
}
