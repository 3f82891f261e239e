// An event is whatever a sandbox printed, so every field is read by type and none is assumed.

export function textOf(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}

export function countOf(value: unknown): number | undefined {
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) : undefined;
}

export function objectOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** A session id goes back onto a command line, so only a plain one is taken. */
export function sessionIdOf(value: unknown): string | undefined {
  return typeof value === "string" && /^\w[\w-]{0,127}$/.test(value) ? value : undefined;
}

/** A value as JSON text; undefined for none, and for one that is nested too deeply to write. */
export function jsonOf(value: unknown): string | undefined {
  try {
    return value === null ? undefined : JSON.stringify(value);
  } catch {
    return undefined;
  }
}

/** The object that a text holds as JSON, if it does. */
export function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    return text.startsWith("{") ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}
