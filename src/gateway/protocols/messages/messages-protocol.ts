import type { Protocol } from "../protocol-interface.js";
import { formatSseEvent } from "../sse.js";
import { MessagesReplyReader, MessagesUsageMeter } from "./read-reply.js";
import { estimateInputTokens, sanitiseMessagesRequest } from "./sanitise-request.js";
import { DEFAULT_MAX_TOKENS, messagesToNeutral, neutralToMessages } from "./translate-request.js";
import { MessagesStreamWriter, messagesErrorReply, toMessagesError, writeMessagesReplyBody } from "./write-reply.js";

/** Anthropic Messages. */
export const messagesProtocol: Protocol = {
  name: "messages",
  path: "/v1/messages",
  count: { path: "/v1/messages/count_tokens", answer: estimateInputTokens },
  sanitise: sanitiseMessagesRequest,
  readRequest: messagesToNeutral,
  writeRequest: neutralToMessages,
  callId: /^[\w-]{1,64}$/,
  usualOutputLimit: DEFAULT_MAX_TOKENS,
  createMeter: () => new MessagesUsageMeter(),
  createReader: (emit) => new MessagesReplyReader(emit),
  createWriter: (head) => new MessagesStreamWriter(head),
  writeBody: writeMessagesReplyBody,
  errorReply: messagesErrorReply,
  errorEvent: (error) => formatSseEvent(toMessagesError(error)),
  keepAlive: formatSseEvent({ type: "ping" }),
};
