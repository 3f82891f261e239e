import { readAtMost } from "../../util/read-stream.js";
import { KIB, MIB } from "../../util/units.js";
import { type SseEvent, SseEventSplitter } from "../protocols/sse.js";
import { type SecretMatcher, SseSecretRedactor } from "./redact-secrets.js";
import type { UpstreamReply } from "./upstream-interface.js";

type Body = UpstreamReply["body"];

export const MAX_ERROR_BODY_BYTES = 64 * KIB;
/** For a whole reply, or one event of a stream. */
export const MAX_REPLY_BYTES = 16 * MIB;

export async function readBodyText(body: Body, maxBytes: number): Promise<string> {
  const data = await readAtMost(body, maxBytes);
  if (!data) throw new Error("the reply is too large");
  return data.toString();
}

/** A whole reply without its secrets, or nothing if it cannot be read. */
export function readRedactedReply({ body, secrets }: UpstreamReply, maxBytes: number): Promise<string> {
  return readBodyText(secrets ? redactBodyStream(body, secrets) : body, maxBytes).catch(() => "");
}

function bytesOf(events: SseEvent[]): Buffer {
  return Buffer.from(events.map(({ text }) => text).join(""));
}

/** The same bytes without the secrets. A body that is no stream passes as one unfinished event. */
export async function* redactBodyStream(body: Body, secrets: SecretMatcher): AsyncGenerator<Uint8Array> {
  const splitter = new SseEventSplitter();
  const redactor = new SseSecretRedactor(secrets);
  for await (const chunk of body) {
    yield bytesOf(redactor.push(splitter.push(chunk)));
    if (splitter.pendingChars > MAX_REPLY_BYTES) throw new Error("the reply is too large");
  }
  const rest = splitter.push(Buffer.from("\0\n\n")).join("").slice(0, -"\0\n\n".length);
  yield bytesOf([...redactor.push([rest]), ...redactor.flush()]);
}
