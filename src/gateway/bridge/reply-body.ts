import { KIB, MIB } from "../../contract/units.js";
import { EventSplitter } from "../protocols/sse.js";
import type { UpstreamReply } from "./backend.js";
import { EventRedactor } from "./redact-events.js";
import type { Secrets } from "./secrets.js";

type Body = UpstreamReply["body"];

export const MAX_ERROR_BYTES = 64 * KIB;
/** For a whole reply, or one event of a stream. */
export const MAX_REPLY_BYTES = 16 * MIB;

export async function readText(body: Body, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > maxBytes) throw new Error("the reply is too large");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** The same bytes without the secrets. A body that is no stream passes as one unfinished event. */
export async function* redacted(body: Body, secrets: Secrets): AsyncGenerator<Uint8Array> {
  const splitter = new EventSplitter();
  const redactor = new EventRedactor(secrets);
  try {
    for await (const chunk of body) {
      const safe = splitter.push(chunk).reduce((text, event) => text + redactor.push(event), "");
      if (safe) yield Buffer.from(safe);
      if (splitter.pendingChars > MAX_REPLY_BYTES) throw new Error("the reply is too large");
    }
  } catch (error) {
    // What was held back has been generated, so the meter must see it.
    yield Buffer.from(redactor.flush());
    throw error;
  }
  const rest = splitter.push(Buffer.from("\0\n\n")).join("").slice(0, -"\0\n\n".length);
  yield Buffer.from(redactor.push(rest) + redactor.flush());
}
