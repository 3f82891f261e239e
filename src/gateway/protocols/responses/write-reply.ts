import { isCount, type JsonObject, parseObject } from "../../../util/json.js";
import { totalInputTokens } from "../../budget/tokens-and-cost.js";
import type { GatewayError } from "../../gateway-error.js";
import { type TextPart, type ToolCall, textPart } from "../neutral-form.js";
import { toOpenAiError } from "../openai/errors.js";
import { encodeReasoningBlocks, type ReasoningBlock } from "../reasoning-block.js";
import {
  mergeTextEvents,
  newReplyMeta,
  type ReplyEvent,
  type ReplyMeta,
  type ReplyStopAndUsage,
  type ReplyWriter,
} from "../reply-events.js";
import { formatSseEvent } from "../sse.js";
import { toolArgumentsAsObject } from "../tool-arguments.js";
import { reasoningSummaryParts } from "./translate-request.js";

const INCOMPLETE: Record<string, string> = { length: "max_output_tokens", filter: "content_filter" };
const CALL_FORMS = {
  function: { type: "function_call", prefix: "fc", field: "arguments" },
  freeform: { type: "custom_tool_call", prefix: "ctc", field: "input" },
};

function outputTextPart(text: string): JsonObject {
  return { type: "output_text", text, annotations: [], logprobs: [] };
}

function callItem({ kind, id: call_id, name, namespace, input }: ToolCall, id: string): JsonObject {
  const common = { call_id, status: "completed" };
  if (kind === "search") {
    return {
      type: "tool_search_call",
      id: `tsc_${id}`,
      ...common,
      execution: "client",
      arguments: toolArgumentsAsObject(input),
    };
  }
  const { type, prefix, field } = CALL_FORMS[kind];
  return { type, id: `${prefix}_${id}`, ...common, name, namespace, [field]: input };
}

function writeItem(part: TextPart | ReasoningBlock | ToolCall, id: string): JsonObject {
  if (part.type === "call") return callItem(part, id);
  if (part.type === "text") {
    return {
      type: "message",
      id: `msg_${id}`,
      role: "assistant",
      status: "completed",
      content: [outputTextPart(part.text)],
    };
  }
  // Another provider's reasoning is encoded as encrypted content, which clients send back.
  const encrypted_content = part.from === "responses" ? part.data : encodeReasoningBlocks([part]);
  // A server that does not encrypt its reasoning wants the text back as content.
  const content = encrypted_content ? undefined : [{ type: "reasoning_text", text: part.text }];
  return { type: "reasoning", id: `rs_${id}`, summary: reasoningSummaryParts(part.text), content, encrypted_content };
}

/** The fields that a strict client wants in every response. */
function emptyResponse({ id, model, createdAt }: ReplyMeta): JsonObject {
  const head = { id: `resp_${id}`, object: "response", created_at: createdAt, model };
  return { ...head, status: "in_progress", error: null, incomplete_details: null, output: [], usage: null };
}

function wholeResponse(
  head: ReplyMeta,
  output: JsonObject[],
  { stop, usage, reasoningTokens }: ReplyStopAndUsage,
): JsonObject {
  const reason = INCOMPLETE[stop];
  return {
    ...emptyResponse(head),
    ...(reason ? { status: "incomplete", incomplete_details: { reason } } : { status: "completed" }),
    output,
    usage: {
      input_tokens: totalInputTokens(usage),
      input_tokens_details: { cached_tokens: usage.cache_read_tokens, cache_write_tokens: usage.cache_write_tokens },
      output_tokens: usage.output_tokens,
      output_tokens_details: { reasoning_tokens: reasoningTokens },
      total_tokens: totalInputTokens(usage) + usage.output_tokens,
    },
  };
}

export function writeResponsesReplyBody(head: ReplyMeta, events: ReplyEvent[], ending: ReplyStopAndUsage): object {
  const parts = events.length > 0 ? mergeTextEvents(events) : [textPart("")];
  const output = parts.map((part, index) => writeItem(part, `${head.id}_${index}`));
  return wholeResponse(head, output, ending);
}

export class ResponsesStreamWriter implements ReplyWriter {
  readonly #head: ReplyMeta;
  readonly #output: JsonObject[] = [];
  #sequence = 0;
  /** The item whose text is still coming. */
  #open: { type: "text" | "reasoning"; text: string } | undefined;
  /** As JSON. */
  #itemId = "";

  constructor(head: ReplyMeta) {
    this.#head = head;
  }

  start(): string {
    const response = emptyResponse(this.#head);
    return this.#event("created", { response }) + this.#event("in_progress", { response });
  }

  write(event: ReplyEvent): string {
    if (event.type === "call") return this.#close() + this.#call(event);
    if (event.type === "reasoning_block") {
      if (this.#open?.type === "reasoning") return this.#close(event);
      return this.#close() + this.#added(this.#item(event), {}) + this.#done(this.#item(event));
    }
    const { type, text: delta } = event;
    const opening = this.#open?.type === type ? "" : this.#close() + this.#begin(type);
    if (this.#open) this.#open.text += delta;
    // There is one for each token, so only its text goes through the serialiser.
    const text = JSON.stringify(delta);
    return type === "text"
      ? opening + this.#itemEventOf("output_text.delta", `"content_index":0,"delta":${text},"logprobs":[]`)
      : opening + this.#itemEventOf("reasoning_summary_text.delta", `"summary_index":0,"delta":${text}`);
  }

  end(ending: ReplyStopAndUsage): string {
    // Codex takes a turn with no item for one with no answer.
    const closing = (this.#open || this.#output.length > 0 ? "" : this.#begin("text")) + this.#close();
    const response = wholeResponse(this.#head, this.#output, ending);
    return closing + this.#event(response.status as string, { response });
  }

  #begin(type: "text" | "reasoning"): string {
    this.#open = { type, text: "" };
    if (type === "text") {
      const added = this.#added(this.#item(textPart("")), { content: [], status: "in_progress" });
      return added + this.#itemEvent("content_part.added", { content_index: 0, part: outputTextPart("") });
    }
    const added = this.#added(this.#item({ type: "reasoning_block", from: "responses", text: "" }), {
      content: undefined,
    });
    const part = { type: "summary_text", text: "" };
    return added + this.#itemEvent("reasoning_summary_part.added", { summary_index: 0, part });
  }

  #close(reasoning?: ReasoningBlock): string {
    if (!this.#open) return "";
    const { type, text } = this.#open;
    this.#open = undefined;
    if (type === "text") {
      return (
        this.#itemEvent("output_text.done", { content_index: 0, text, logprobs: [] }) +
        this.#itemEvent("content_part.done", { content_index: 0, part: outputTextPart(text) }) +
        this.#done(this.#item(textPart(text)))
      );
    }
    return (
      this.#itemEvent("reasoning_summary_text.done", { summary_index: 0, text }) +
      this.#itemEvent("reasoning_summary_part.done", { summary_index: 0, part: reasoningSummaryParts(text)[0] }) +
      this.#done(this.#item(reasoning ?? { type: "reasoning_block", from: "responses", text }))
    );
  }

  #call(call: ToolCall): string {
    const item = this.#item(call);
    if (call.kind === "search") return this.#added(item, { status: "in_progress" }) + this.#done(item);
    const { type, field } = CALL_FORMS[call.kind];
    return (
      this.#added(item, { [field]: "", status: "in_progress" }) +
      this.#itemEvent(`${type}_${field}.delta`, { delta: call.input }) +
      this.#itemEvent(`${type}_${field}.done`, { name: call.name, [field]: call.input }) +
      this.#done(item)
    );
  }

  #item(part: TextPart | ReasoningBlock | ToolCall): JsonObject {
    return writeItem(part, `${this.#head.id}_${this.#output.length}`);
  }

  #added(item: JsonObject, unfinished: JsonObject): string {
    this.#itemId = JSON.stringify(item.id);
    return this.#event("output_item.added", { output_index: this.#output.length, item: { ...item, ...unfinished } });
  }

  #done(item: JsonObject): string {
    return this.#event("output_item.done", { output_index: this.#output.push(item) - 1, item });
  }

  #itemEvent(type: string, fields: JsonObject): string {
    return this.#itemEventOf(type, JSON.stringify(fields).slice(1, -1));
  }

  /** `fields` is JSON without its braces. */
  #itemEventOf(type: string, fields: string): string {
    const at = `"sequence_number":${this.#sequence++},"item_id":${this.#itemId},"output_index":${this.#output.length}`;
    return `event: response.${type}\ndata: {"type":"response.${type}",${at},${fields}}\n\n`;
  }

  #event(type: string, fields: JsonObject): string {
    return formatSseEvent({ type: `response.${type}`, sequence_number: this.#sequence++, ...fields });
  }
}

/** Codex tries again at any code that it does not know to be final. */
function errorCode(error: GatewayError): string {
  const { code } = toOpenAiError(error);
  if (error.reason === "overflow" || code === "rate_limit_exceeded") return code;
  return error.details.retry ? "server_error" : "invalid_prompt";
}

export function responsesErrorEvent(error: GatewayError, lastData: string | undefined): string {
  const last = parseObject(lastData ?? "")?.sequence_number;
  const next = isCount(last) ? last + 1 : 1;
  const response = emptyResponse(newReplyMeta("", true));
  const failed = { ...response, status: "failed", error: { code: errorCode(error), message: error.message } };
  // A stream of nothing but keep-alives has yet to be opened.
  const opening =
    lastData === undefined ? formatSseEvent({ type: "response.created", sequence_number: 0, response }) : "";
  return opening + formatSseEvent({ type: "response.failed", sequence_number: next, response: failed });
}
