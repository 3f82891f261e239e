import type { JsonObject } from "../json.js";
import { argumentsOf, type Reply } from "../reply.js";
import { formatEvent } from "../sse.js";

type ReplyBlock = { type: "text"; text: string } | { type: "tool_use"; id: string; name: string; input: JsonObject };

function contentOf({ text, calls }: Reply): ReplyBlock[] {
  const uses = calls.map(
    (call): ReplyBlock => ({ type: "tool_use", id: `toolu_${call.id}`, name: call.name, input: argumentsOf(call) }),
  );
  return text ? [{ type: "text", text }, ...uses] : uses;
}

function stopOf({ calls }: Reply): object {
  return { stop_reason: calls.length > 0 ? "tool_use" : "end_turn", stop_sequence: null };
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

export function writeBody(reply: Reply): object {
  const { id, model, usage } = reply;
  return {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model,
    content: contentOf(reply),
    ...stopOf(reply),
    usage,
  };
}

export function writeStream(reply: Reply): string {
  const { usage } = reply;
  const start = { ...writeBody(reply), content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } };
  return [
    formatEvent({ type: "message_start", message: start }),
    ...contentOf(reply).flatMap(blockEvents),
    formatEvent({ type: "message_delta", delta: stopOf(reply), usage }),
    formatEvent({ type: "message_stop" }),
  ].join("");
}
