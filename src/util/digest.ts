import { createHash } from "node:crypto";

export function sha256Hex(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}

/** Stands for a text in a name or a path where the text itself may not fit. */
export function shortHash(text: string): string {
  return sha256Hex(text).slice(0, 12);
}

/** The SHA-256, in hex, of these values as a JSON list. */
export function sha256OfJson(...parts: unknown[]): string {
  return sha256Hex(JSON.stringify(parts));
}
