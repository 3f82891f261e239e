/** The `code` of a Node system error, such as `ENOENT`. */
export function errnoCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function hasErrnoCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes(errnoCode(error) ?? "");
}

/** What `read` gives, or undefined if it fails with one of these codes. */
export function ignoreErrnoCodes<T>(codes: string[], read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasErrnoCode(error, ...codes)) return undefined;
    throw error;
  }
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
