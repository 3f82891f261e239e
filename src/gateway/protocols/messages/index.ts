import type { Protocol } from "../protocol.js";
import { formatEvent } from "../sse.js";
import { errorEvent, errorReply } from "./errors.js";
import { MessagesMeter } from "./meter.js";
import { writeBody, writeStream } from "./reply.js";
import { countTokens, sanitise } from "./request.js";

/** Anthropic Messages. */
export const messages: Protocol = {
  name: "messages",
  path: "/v1/messages",
  count: { path: "/v1/messages/count_tokens", answer: countTokens },
  sanitise,
  createMeter: () => new MessagesMeter(),
  writeBody,
  writeStream,
  errorReply,
  errorEvent,
  keepAlive: formatEvent({ type: "ping" }),
};
