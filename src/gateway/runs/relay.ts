import { messageOf } from "../../contract/errors.js";
import { KIB, MIB } from "../../contract/units.js";
import type { UpstreamReply } from "../bridge/backend.js";
import { replyFault, statusFault } from "../bridge/faults.js";
import { redactReply } from "../bridge/keys.js";
import type { ModelRequest, UsageMeter } from "../protocols/protocol.js";
import { dataOf, EventSplitter } from "../protocols/sse.js";
import type { Responder } from "./responder.js";

const MAX_ERROR_BYTES = 64 * KIB;
/** For a whole reply, or one event of a stream. */
const MAX_REPLY_BYTES = 16 * MIB;

interface RelayOptions extends Pick<ModelRequest, "stream" | "isUnasked"> {
  meter: UsageMeter;
  responder: Responder;
}

async function readText({ body }: UpstreamReply, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > maxBytes) throw new Error("the reply is too large");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** Passes on whole events only, so that a keep-alive or an error of ours can always come next. */
async function relayEvents(reply: UpstreamReply, { meter, responder, isUnasked }: RelayOptions): Promise<void> {
  const splitter = new EventSplitter();
  const { reading } = meter;
  for await (const chunk of reply.body) {
    let events = "";
    let lastData: string | undefined;
    for (const event of splitter.push(chunk)) {
      const data = dataOf(event);
      meter.readEvent(data);
      if (reading.error !== undefined) break;
      if (isUnasked?.(data)) continue;
      events += event;
      lastData = data || lastData;
    }
    if (events) await responder.sendEvents(redactReply(events, reply.key), lastData);
    if (reading.error !== undefined) return;
    if (splitter.pendingChars > MAX_REPLY_BYTES) throw new Error("an event is too large");
  }
}

/**
 * Meters a reply and streams it to the agent, or returns its body if it is not a stream.
 * Throws a fault unless the reply is whole.
 */
export async function relay(model: string, reply: UpstreamReply, options: RelayOptions): Promise<string | undefined> {
  if (reply.status !== 200) throw statusFault(model, reply, await readText(reply, MAX_ERROR_BYTES).catch(() => ""));
  const { meter, stream } = options;
  const { reading } = meter;
  let body: string | undefined;
  let cause = "the stream ended early";
  try {
    if (stream && !String(reply.headers["content-type"]).includes("json")) await relayEvents(reply, options);
    else body = await readText(reply, MAX_REPLY_BYTES);
  } catch (error) {
    cause = messageOf(error);
  }
  if (body !== undefined) meter.readBody(body);
  if (reading.error !== undefined || !reading.ended) throw replyFault(model, reading.error ?? cause, reply.key);
  if (stream && body !== undefined) throw replyFault(model, "the reply is not a stream", reply.key);
  return body && redactReply(body, reply.key);
}
