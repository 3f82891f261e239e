import type { JsonObject } from "../json.js";
import { formatEvent } from "../sse.js";

export type ReplyBlock =
  { type: "text"; text: string } | { type: "tool_use"; id: string; name: string; input: JsonObject };

/** A whole Messages reply. */
export interface Reply {
  id: string;
  type: "message";
  role: "assistant";
  model: string;
  content: ReplyBlock[];
  stop_reason: "end_turn" | "tool_use";
  stop_sequence: null;
  usage: { input_tokens: number; output_tokens: number };
}

function blockEvents(block: ReplyBlock, index: number): string[] {
  const [empty, delta] =
    block.type === "text"
      ? [{ text: "" }, { type: "text_delta", text: block.text }]
      : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
  return [
    formatEvent({ type: "content_block_start", index, content_block: { ...block, ...empty } }),
    formatEvent({ type: "content_block_delta", index, delta }),
    formatEvent({ type: "content_block_stop", index }),
  ];
}

/** The stream that adds up to a reply. */
export function toEventStream(reply: Reply): string {
  const { content, stop_reason, stop_sequence, usage } = reply;
  const start = { ...reply, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } };
  return [
    formatEvent({ type: "message_start", message: start }),
    ...content.flatMap(blockEvents),
    formatEvent({ type: "message_delta", delta: { stop_reason, stop_sequence }, usage }),
    formatEvent({ type: "message_stop" }),
  ].join("");
}
