import { randomBytes } from "node:crypto";
import { isCount, type JsonObject, objectOf, objectsOf } from "../../../util/json.js";
import { formatSseData } from "../../protocols/sse.js";
import type { UpstreamReply } from "../upstream.js";
import { readJsonLines } from "./json-lines.js";

function chunk(choice: JsonObject, usage?: JsonObject): string {
  return formatSseData({ object: "chat.completion.chunk", choices: [{ index: 0, ...choice }], usage });
}

function usageOf({ prompt_eval_count: input, eval_count: output = 0 }: JsonObject): JsonObject | undefined {
  if (!isCount(input) || !isCount(output)) return undefined;
  return { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
}

/** The lines of `/api/chat` as a Chat Completions stream, which has an end only if Ollama's had one. */
export async function* ollamaReplyToChatStream(body: UpstreamReply["body"]): AsyncGenerator<Uint8Array> {
  let calls = 0;
  const chatCall = ({ function: call }: JsonObject): JsonObject => {
    const { name, arguments: input } = objectOf(call);
    const id = `call_${randomBytes(8).toString("hex")}`;
    return { index: calls++, id, type: "function", function: { name, arguments: JSON.stringify(input ?? {}) } };
  };
  const eventsOf = (line: JsonObject): string => {
    if (line.error) return formatSseData({ error: { message: line.error } });
    const { content, thinking, tool_calls } = objectOf(line.message);
    const made = objectsOf(tool_calls).map(chatCall);
    const delta = { content, reasoning: thinking, ...(made.length > 0 && { tool_calls: made }) };
    if (line.done !== true) return chunk({ delta });
    const finish = line.done_reason === "length" ? "length" : calls > 0 ? "tool_calls" : "stop";
    return `${chunk({ delta, finish_reason: finish }, usageOf(line))}data: [DONE]\n\n`;
  };
  for await (const lines of readJsonLines(body)) if (lines.length > 0) yield Buffer.from(lines.map(eventsOf).join(""));
}
