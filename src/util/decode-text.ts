import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/**
 * The text of a file that an editor saved, as UTF-8 or as UTF-16 with its byte-order mark. Undefined for any other.
 * UTF-16 without the mark can pass as UTF-8 that is full of NUL characters, so text with a NUL is refused too.
 */
export function decodeText(bytes: Uint8Array): string | undefined {
  try {
    const text = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}
