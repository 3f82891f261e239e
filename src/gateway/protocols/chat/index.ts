import { errorOf, errorReply } from "../openai/errors.js";
import type { Protocol } from "../protocol.js";
import { formatData, KEEP_ALIVE_COMMENT } from "../sse.js";
import { ChatMeter } from "./meter.js";
import { ChatReader } from "./read-reply.js";
import { readRequest } from "./read-request.js";
import { sanitise } from "./request.js";
import { ChatWriter, writeBody } from "./write-reply.js";
import { writeRequest } from "./write-request.js";

/** OpenAI Chat Completions. */
export const chat: Protocol = {
  name: "chat",
  path: "/v1/chat/completions",
  sanitise,
  readRequest,
  writeRequest,
  callId: /^[!-~]{1,40}$/,
  createMeter: () => new ChatMeter(),
  createReader: (emit, toolNames) => new ChatReader(emit, toolNames),
  createWriter: (head) => new ChatWriter(head),
  writeBody,
  errorReply,
  errorEvent: (fault) => formatData({ error: errorOf(fault) }),
  keepAlive: KEEP_ALIVE_COMMENT,
};
