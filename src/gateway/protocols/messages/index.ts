import type { Protocol } from "../protocol.js";
import { formatSseEvent } from "../sse.js";
import { messagesErrorEvent, messagesErrorReply } from "./errors.js";
import { MessagesReplyReader } from "./read-reply.js";
import { readMessagesRequest } from "./read-request.js";
import { estimateInputTokens, sanitiseMessagesRequest } from "./sanitise-request.js";
import { MessagesUsageMeter } from "./usage-meter.js";
import { MessagesStreamWriter, writeMessagesReplyBody } from "./write-reply.js";
import { DEFAULT_MAX_TOKENS, writeMessagesRequest } from "./write-request.js";

/** Anthropic Messages. */
export const messagesProtocol: Protocol = {
  name: "messages",
  path: "/v1/messages",
  count: { path: "/v1/messages/count_tokens", answer: estimateInputTokens },
  sanitise: sanitiseMessagesRequest,
  readRequest: readMessagesRequest,
  writeRequest: writeMessagesRequest,
  callId: /^[\w-]{1,64}$/,
  usualOutputLimit: DEFAULT_MAX_TOKENS,
  createMeter: () => new MessagesUsageMeter(),
  createReader: (emit) => new MessagesReplyReader(emit),
  createWriter: (head) => new MessagesStreamWriter(head),
  writeBody: writeMessagesReplyBody,
  errorReply: messagesErrorReply,
  errorEvent: messagesErrorEvent,
  keepAlive: formatSseEvent({ type: "ping" }),
};
