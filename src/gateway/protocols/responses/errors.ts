import { isCount, parseObject } from "../../../util/json.js";
import type { GatewayError } from "../../gateway-error.js";
import { toOpenAiError } from "../openai/errors.js";
import { newReplyMetadata } from "../reply-events.js";
import { formatSseEvent } from "../sse.js";
import { emptyResponse } from "./write-reply.js";

/** Codex tries again at any code that it does not know to be final. */
function errorCode(error: GatewayError): string {
  const { code } = toOpenAiError(error);
  if (error.reason === "overflow" || code === "rate_limit_exceeded") return code;
  return error.details.retry ? "server_error" : "invalid_prompt";
}

export function responsesErrorEvent(error: GatewayError, lastData: string | undefined): string {
  const last = parseObject(lastData ?? "")?.sequence_number;
  const next = isCount(last) ? last + 1 : 1;
  const response = emptyResponse(newReplyMetadata("", true));
  const failed = { ...response, status: "failed", error: { code: errorCode(error), message: error.message } };
  // A stream of nothing but keep-alives has yet to be opened.
  const opening =
    lastData === undefined ? formatSseEvent({ type: "response.created", sequence_number: 0, response }) : "";
  return opening + formatSseEvent({ type: "response.failed", sequence_number: next, response: failed });
}
