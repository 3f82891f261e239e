import { errorOf, errorReply } from "../openai/errors.js";
import type { Protocol } from "../protocol.js";
import { formatData, KEEP_ALIVE_COMMENT } from "../sse.js";
import { ChatMeter } from "./meter.js";
import { writeBody, writeStream } from "./reply.js";
import { sanitise } from "./request.js";

/** OpenAI Chat Completions. */
export const chat: Protocol = {
  name: "chat",
  path: "/v1/chat/completions",
  sanitise,
  createMeter: () => new ChatMeter(),
  writeBody,
  writeStream,
  errorReply,
  errorEvent: (fault) => formatData({ error: errorOf(fault) }),
  keepAlive: KEEP_ALIVE_COMMENT,
};
