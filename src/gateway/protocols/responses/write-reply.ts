import type { JsonObject } from "../../../util/json.js";
import { inputOf } from "../../budget/ledger.js";
import { argumentsObject } from "../arguments.js";
import { type Call, type Text, textPart } from "../conversation.js";
import { type Ending, joinEvents, type ReplyEvent, type ReplyHead, type StreamWriter } from "../reply.js";
import { packSeals, type Seal } from "../seal.js";
import { formatEvent } from "../sse.js";
import { outputText, summaryOf } from "./write-request.js";

const INCOMPLETE: Record<string, string> = { length: "max_output_tokens", filter: "content_filter" };
const CALL_FORMS = {
  function: { type: "function_call", prefix: "fc", field: "arguments" },
  freeform: { type: "custom_tool_call", prefix: "ctc", field: "input" },
};

function callItem({ kind, id: call_id, name, namespace, input }: Call, id: string): JsonObject {
  const common = { call_id, status: "completed" };
  if (kind === "search") {
    return {
      type: "tool_search_call",
      id: `tsc_${id}`,
      ...common,
      execution: "client",
      arguments: argumentsObject(input),
    };
  }
  const { type, prefix, field } = CALL_FORMS[kind];
  return { type, id: `${prefix}_${id}`, ...common, name, namespace, [field]: input };
}

function itemOf(part: Text | Seal | Call, id: string): JsonObject {
  if (part.type === "call") return callItem(part, id);
  if (part.type === "text") {
    return {
      type: "message",
      id: `msg_${id}`,
      role: "assistant",
      status: "completed",
      content: [outputText(part.text)],
    };
  }
  // Another provider's seal travels as encrypted content, which clients send back.
  const encrypted_content = part.from === "responses" ? part.data : packSeals([part]);
  return { type: "reasoning", id: `rs_${id}`, summary: summaryOf(part.text), encrypted_content };
}

/** The fields that a strict client wants in every response. */
export function emptyResponse({ id, model, createdAt }: ReplyHead): JsonObject {
  const head = { id: `resp_${id}`, object: "response", created_at: createdAt, model };
  return { ...head, status: "in_progress", error: null, incomplete_details: null, output: [], usage: null };
}

function wholeResponse(head: ReplyHead, output: JsonObject[], { stop, usage, reasoningTokens }: Ending): JsonObject {
  const reason = INCOMPLETE[stop];
  return {
    ...emptyResponse(head),
    ...(reason ? { status: "incomplete", incomplete_details: { reason } } : { status: "completed" }),
    output,
    usage: {
      input_tokens: inputOf(usage),
      input_tokens_details: { cached_tokens: usage.cache_read_tokens, cache_write_tokens: usage.cache_write_tokens },
      output_tokens: usage.output_tokens,
      output_tokens_details: { reasoning_tokens: reasoningTokens },
      total_tokens: inputOf(usage) + usage.output_tokens,
    },
  };
}

export function writeBody(head: ReplyHead, events: ReplyEvent[], ending: Ending): object {
  const parts = events.length > 0 ? joinEvents(events) : [textPart("")];
  const output = parts.map((part, index) => itemOf(part, `${head.id}_${index}`));
  return wholeResponse(head, output, ending);
}

export class ResponsesWriter implements StreamWriter {
  readonly #head: ReplyHead;
  readonly #output: JsonObject[] = [];
  #sequence = 0;
  /** The item whose text is still coming. */
  #open: { type: "text" | "reasoning"; text: string } | undefined;
  #itemId: unknown;

  constructor(head: ReplyHead) {
    this.#head = head;
  }

  start(): string {
    const response = emptyResponse(this.#head);
    return this.#event("created", { response }) + this.#event("in_progress", { response });
  }

  write(event: ReplyEvent): string {
    if (event.type === "call") return this.#close() + this.#call(event);
    if (event.type === "seal") {
      if (this.#open?.type === "reasoning") return this.#close(event);
      return this.#close() + this.#added(this.#item(event), {}) + this.#done(this.#item(event));
    }
    const { type, text: delta } = event;
    const opening = this.#open?.type === type ? "" : this.#close() + this.#begin(type);
    if (this.#open) this.#open.text += delta;
    return type === "text"
      ? opening + this.#within("output_text.delta", { content_index: 0, delta, logprobs: [] })
      : opening + this.#within("reasoning_summary_text.delta", { summary_index: 0, delta });
  }

  end(ending: Ending): string {
    // Codex takes a turn with no item for one with no answer.
    const closing = (this.#open || this.#output.length > 0 ? "" : this.#begin("text")) + this.#close();
    const response = wholeResponse(this.#head, this.#output, ending);
    return closing + this.#event(response.status as string, { response });
  }

  #begin(type: "text" | "reasoning"): string {
    this.#open = { type, text: "" };
    if (type === "text") {
      const added = this.#added(this.#item(textPart("")), { content: [], status: "in_progress" });
      return added + this.#within("content_part.added", { content_index: 0, part: outputText("") });
    }
    const added = this.#added(this.#item({ type: "seal", from: "responses", text: "" }), {});
    const part = { type: "summary_text", text: "" };
    return added + this.#within("reasoning_summary_part.added", { summary_index: 0, part });
  }

  #close(seal?: Seal): string {
    if (!this.#open) return "";
    const { type, text } = this.#open;
    this.#open = undefined;
    if (type === "text") {
      return (
        this.#within("output_text.done", { content_index: 0, text, logprobs: [] }) +
        this.#within("content_part.done", { content_index: 0, part: outputText(text) }) +
        this.#done(this.#item(textPart(text)))
      );
    }
    return (
      this.#within("reasoning_summary_text.done", { summary_index: 0, text }) +
      this.#within("reasoning_summary_part.done", { summary_index: 0, part: summaryOf(text)[0] }) +
      this.#done(this.#item(seal ?? { type: "seal", from: "responses", text }))
    );
  }

  #call(call: Call): string {
    const item = this.#item(call);
    if (call.kind === "search") return this.#added(item, { status: "in_progress" }) + this.#done(item);
    const { type, field } = CALL_FORMS[call.kind];
    return (
      this.#added(item, { [field]: "", status: "in_progress" }) +
      this.#within(`${type}_${field}.delta`, { delta: call.input }) +
      this.#within(`${type}_${field}.done`, { name: call.name, [field]: call.input }) +
      this.#done(item)
    );
  }

  #item(part: Text | Seal | Call): JsonObject {
    return itemOf(part, `${this.#head.id}_${this.#output.length}`);
  }

  #added(item: JsonObject, unfinished: JsonObject): string {
    this.#itemId = item.id;
    return this.#event("output_item.added", { output_index: this.#output.length, item: { ...item, ...unfinished } });
  }

  #done(item: JsonObject): string {
    return this.#event("output_item.done", { output_index: this.#output.push(item) - 1, item });
  }

  #within(type: string, fields: JsonObject): string {
    const at = { type: `response.${type}`, sequence_number: this.#sequence++, item_id: this.#itemId };
    return formatEvent(Object.assign(at, { output_index: this.#output.length }, fields));
  }

  #event(type: string, fields: JsonObject): string {
    return formatEvent({ type: `response.${type}`, sequence_number: this.#sequence++, ...fields });
  }
}
