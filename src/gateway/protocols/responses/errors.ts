import { isCount, parseObject } from "../../../util/json.js";
import type { Fault } from "../../fault.js";
import { errorOf } from "../openai/errors.js";
import { newHead } from "../reply.js";
import { formatEvent } from "../sse.js";
import { emptyResponse } from "./write-reply.js";

/** Codex tries again at any code that it does not know to be final. */
function codeOf(fault: Fault): string {
  const { code } = errorOf(fault);
  if (fault.reason === "overflow" || code === "rate_limit_exceeded") return code;
  return fault.details.retry ? "server_error" : "invalid_prompt";
}

export function errorEvent(fault: Fault, lastData: string | undefined): string {
  const last = parseObject(lastData ?? "")?.sequence_number;
  const next = isCount(last) ? last + 1 : 1;
  const response = emptyResponse(newHead("", true));
  const failed = { ...response, status: "failed", error: { code: codeOf(fault), message: fault.message } };
  // A stream of nothing but keep-alives has yet to be opened.
  const opening = lastData === undefined ? formatEvent({ type: "response.created", sequence_number: 0, response }) : "";
  return opening + formatEvent({ type: "response.failed", sequence_number: next, response: failed });
}
