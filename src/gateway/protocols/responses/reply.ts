import type { JsonObject } from "../json.js";
import type { Reply, ToolCall } from "../reply.js";
import { formatEvent } from "../sse.js";

type Event = [type: string, fields: JsonObject];

/** An output item, how it looks before its content, and the events that bring that content. */
interface Item {
  whole: JsonObject;
  empty: JsonObject;
  events: Event[];
}

function textItem(id: string, text: string): Item {
  const part = { type: "output_text", text, annotations: [], logprobs: [] };
  const at = { content_index: 0 };
  return {
    whole: { type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content: [part] },
    empty: { content: [] },
    events: [
      ["content_part.added", { ...at, part: { ...part, text: "" } }],
      ["output_text.delta", { ...at, delta: text, logprobs: [] }],
      ["output_text.done", { ...at, text, logprobs: [] }],
      ["content_part.done", { ...at, part }],
    ],
  };
}

function callItem({ id, name, namespace, input }: ToolCall): Item {
  const [type, prefix, field, value] =
    typeof input === "string"
      ? ["custom_tool_call", "ctc", "input", input]
      : ["function_call", "fc", "arguments", JSON.stringify(input)];
  return {
    whole: { type, id: `${prefix}_${id}`, call_id: `call_${id}`, name, namespace, status: "completed", [field]: value },
    empty: { [field]: "" },
    events: [
      [`${type}_${field}.delta`, { delta: value }],
      [`${type}_${field}.done`, { name, [field]: value }],
    ],
  };
}

function itemsOf({ id, text, calls }: Reply): Item[] {
  return [...(text || calls.length === 0 ? [textItem(id, text)] : []), ...calls.map(callItem)];
}

function itemEvents({ whole, empty, events }: Item, output_index: number): Event[] {
  return [
    ["output_item.added", { output_index, item: { ...whole, ...empty, status: "in_progress" } }],
    ...events.map(([type, fields]): Event => [type, { item_id: whole.id, output_index, ...fields }]),
    ["output_item.done", { output_index, item: whole }],
  ];
}

/** The fields that a strict client wants in every response. */
export function emptyResponse({ id, model, createdAt }: Pick<Reply, "id" | "model" | "createdAt">): JsonObject {
  const head = { id: `resp_${id}`, object: "response", created_at: createdAt, model };
  return { ...head, status: "in_progress", error: null, incomplete_details: null, output: [], usage: null };
}

export function writeBody(reply: Reply): object {
  const { input_tokens, output_tokens } = reply.usage;
  const usage = {
    input_tokens,
    input_tokens_details: { cached_tokens: 0 },
    output_tokens,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: input_tokens + output_tokens,
  };
  return { ...emptyResponse(reply), status: "completed", output: itemsOf(reply).map(({ whole }) => whole), usage };
}

export function writeStream(reply: Reply): string {
  const events: Event[] = [
    ["created", { response: emptyResponse(reply) }],
    ...itemsOf(reply).flatMap(itemEvents),
    ["completed", { response: writeBody(reply) }],
  ];
  return events
    .map(([type, fields], sequence_number) => formatEvent({ type: `response.${type}`, sequence_number, ...fields }))
    .join("");
}
