export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

/** The object that a text holds, if it holds one. */
export function parseObject(text: string): JsonObject | undefined {
  const value = parseJson(text);
  return isObject(value) ? value : undefined;
}

/** The value that a text holds, or undefined if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Whether no list or object in a value lies more than `depth` levels deep. */
export function isWithinNestingDepth(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  if (depth <= 0) return false;
  for (const child of Array.isArray(value) ? value : Object.values(value)) {
    if (!isWithinNestingDepth(child, depth - 1)) return false;
  }
  return true;
}

export function objectOrEmpty(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

/** The value at a path of keys in parsed data, whatever shape that has. */
export function valueAtPath(data: unknown, ...keys: string[]): unknown {
  return keys.reduce((value, key) => objectOrEmpty(value)[key], data);
}

export function arrayOrEmpty(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function objectsInArray(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function stringOrEmpty(value: unknown): string {
  return typeof value === "string" ? value : "";
}

/** How many characters a value takes as JSON. */
export function jsonLength(value: unknown): number {
  return JSON.stringify(value)?.length ?? 0;
}
