import type { Protocol } from "../protocol.js";
import { formatEvent } from "../sse.js";
import { errorEvent, errorReply } from "./errors.js";
import { MessagesMeter } from "./meter.js";
import { MessagesReader } from "./read-reply.js";
import { readRequest } from "./read-request.js";
import { countTokens, sanitise } from "./request.js";
import { MessagesWriter, writeBody } from "./write-reply.js";
import { USUAL_OUTPUT_LIMIT, writeRequest } from "./write-request.js";

/** Anthropic Messages. */
export const messages: Protocol = {
  name: "messages",
  path: "/v1/messages",
  count: { path: "/v1/messages/count_tokens", answer: countTokens },
  sanitise,
  readRequest,
  writeRequest,
  callId: /^[\w-]{1,64}$/,
  usualOutputLimit: USUAL_OUTPUT_LIMIT,
  createMeter: () => new MessagesMeter(),
  createReader: (emit) => new MessagesReader(emit),
  createWriter: (head) => new MessagesWriter(head),
  writeBody,
  errorReply,
  errorEvent,
  keepAlive: formatEvent({ type: "ping" }),
};
