import { createHash } from "node:crypto";

/** The SHA-256, in hex, of these values as a JSON list. */
export function sha256OfJson(...parts: unknown[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex");
}
