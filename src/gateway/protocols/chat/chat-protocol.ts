import { openAiErrorReply, toOpenAiError } from "../openai/errors.js";
import type { Protocol } from "../protocol-interface.js";
import { formatSseData, KEEP_ALIVE_COMMENT } from "../sse.js";
import { ChatReplyReader, ChatUsageMeter } from "./read-reply.js";
import { sanitiseChatRequest } from "./sanitise-request.js";
import { chatToNeutral, neutralToChat } from "./translate-request.js";
import { ChatStreamWriter, writeChatReplyBody } from "./write-reply.js";

/** OpenAI Chat Completions. */
export const chatProtocol: Protocol = {
  name: "chat",
  path: "/v1/chat/completions",
  sanitise: sanitiseChatRequest,
  readRequest: chatToNeutral,
  writeRequest: neutralToChat,
  callId: /^[!-~]{1,40}$/,
  createMeter: () => new ChatUsageMeter(),
  createReader: (emit, toolNames) => new ChatReplyReader(emit, toolNames),
  createWriter: (head) => new ChatStreamWriter(head),
  writeBody: writeChatReplyBody,
  errorReply: openAiErrorReply,
  errorEvent: (error) => formatSseData({ error: toOpenAiError(error) }),
  keepAlive: KEEP_ALIVE_COMMENT,
};
