import { errorReply } from "../openai/errors.js";
import type { Protocol } from "../protocol.js";
import { KEEP_ALIVE_COMMENT } from "../sse.js";
import { errorEvent } from "./errors.js";
import { ResponsesMeter } from "./meter.js";
import { writeBody, writeStream } from "./reply.js";
import { sanitise } from "./request.js";

/** OpenAI Responses. */
export const responses: Protocol = {
  name: "responses",
  path: "/v1/responses",
  sanitise,
  createMeter: () => new ResponsesMeter(),
  writeBody,
  writeStream,
  errorReply,
  errorEvent,
  keepAlive: KEEP_ALIVE_COMMENT,
};
