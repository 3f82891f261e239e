import { errorReply } from "../openai/errors.js";
import type { Protocol } from "../protocol.js";
import { KEEP_ALIVE_COMMENT } from "../sse.js";
import { errorEvent } from "./errors.js";
import { ResponsesMeter } from "./meter.js";
import { ResponsesReader } from "./read-reply.js";
import { readRequest } from "./read-request.js";
import { sanitise } from "./request.js";
import { ResponsesWriter, writeBody } from "./write-reply.js";
import { writeRequest } from "./write-request.js";

/** OpenAI Responses. */
export const responses: Protocol = {
  name: "responses",
  path: "/v1/responses",
  sanitise,
  readRequest,
  writeRequest,
  callId: /^[\w-]{1,64}$/,
  createMeter: () => new ResponsesMeter(),
  createReader: (emit) => new ResponsesReader(emit),
  createWriter: (head) => new ResponsesWriter(head),
  writeBody,
  errorReply,
  errorEvent,
  keepAlive: KEEP_ALIVE_COMMENT,
};
