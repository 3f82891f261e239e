import { openAiErrorReply } from "../openai/errors.js";
import type { Protocol } from "../protocol-interface.js";
import { KEEP_ALIVE_COMMENT } from "../sse.js";
import { ResponsesReplyReader, ResponsesUsageMeter } from "./read-reply.js";
import { sanitiseResponsesRequest } from "./sanitise-request.js";
import { neutralToResponses, responsesToNeutral } from "./translate-request.js";
import { ResponsesStreamWriter, responsesErrorEvent, writeResponsesReplyBody } from "./write-reply.js";

/** OpenAI Responses. */
export const responsesProtocol: Protocol = {
  name: "responses",
  path: "/v1/responses",
  sanitise: sanitiseResponsesRequest,
  readRequest: responsesToNeutral,
  writeRequest: neutralToResponses,
  callId: /^[\w-]{1,64}$/,
  createMeter: () => new ResponsesUsageMeter(),
  createReader: (emit) => new ResponsesReplyReader(emit),
  createWriter: (head) => new ResponsesStreamWriter(head),
  writeBody: writeResponsesReplyBody,
  errorReply: openAiErrorReply,
  errorEvent: responsesErrorEvent,
  keepAlive: KEEP_ALIVE_COMMENT,
};
