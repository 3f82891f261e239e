// An event is whatever a sandbox printed, so every field is read by type and none is assumed.
import { isCount } from "../util/json.js";

export function asString(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}

export function asCount(value: unknown): number | undefined {
  return isCount(value) ? value : undefined;
}

/** A session id goes back onto a command line, so only a plain one is taken. */
export function asSessionId(value: unknown): string | undefined {
  return typeof value === "string" && /^\w[\w-]{0,127}$/.test(value) ? value : undefined;
}

/** A value as JSON text; undefined for none, and for one that is nested too deeply to write. */
export function toJsonText(value: unknown): string | undefined {
  try {
    return value === null ? undefined : JSON.stringify(value);
  } catch {
    return undefined;
  }
}
