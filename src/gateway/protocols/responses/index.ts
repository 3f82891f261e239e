import { openAiErrorReply } from "../openai/errors.js";
import type { Protocol } from "../protocol.js";
import { KEEP_ALIVE_COMMENT } from "../sse.js";
import { responsesErrorEvent } from "./errors.js";
import { ResponsesReplyReader } from "./read-reply.js";
import { readResponsesRequest } from "./read-request.js";
import { sanitiseResponsesRequest } from "./sanitise-request.js";
import { ResponsesUsageMeter } from "./usage-meter.js";
import { ResponsesStreamWriter, writeResponsesReplyBody } from "./write-reply.js";
import { writeResponsesRequest } from "./write-request.js";

/** OpenAI Responses. */
export const responsesProtocol: Protocol = {
  name: "responses",
  path: "/v1/responses",
  sanitise: sanitiseResponsesRequest,
  readRequest: readResponsesRequest,
  writeRequest: writeResponsesRequest,
  callId: /^[\w-]{1,64}$/,
  createMeter: () => new ResponsesUsageMeter(),
  createReader: (emit) => new ResponsesReplyReader(emit),
  createWriter: (head) => new ResponsesStreamWriter(head),
  writeBody: writeResponsesReplyBody,
  errorReply: openAiErrorReply,
  errorEvent: responsesErrorEvent,
  keepAlive: KEEP_ALIVE_COMMENT,
};
