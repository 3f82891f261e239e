import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** The text of a file that an editor saved, as UTF-8 or as UTF-16 with its byte-order mark. Undefined for any other. */
export function decodeText(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
