import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ModelConfig } from "../../contract/config/models.js";
import { MAX_TIMER_MS } from "../../contract/units.js";
import type { Message } from "../protocols/messages/content.js";
import { type Reply, type ReplyBlock, toEventStream } from "../protocols/messages/reply.js";
import type { Backend, UpstreamReply } from "./backend.js";
import { scriptReader, type Turn } from "./script-file.js";

interface ScriptRequest {
  model: string;
  messages: Message[];
  max_tokens: number;
  stream?: boolean;
}

const PAST_THE_END: Turn = { text: "The script has ended." };

/** Assistant messages in a row are one turn. */
function countTurns(messages: Message[]): number {
  return messages.filter(({ role }, index) => role === "assistant" && messages[index - 1]?.role !== role).length;
}

function replyOf({ text, tool_calls: calls = [], usage }: Turn, request: ScriptRequest, inputEstimate: number): Reply {
  const id = randomBytes(8).toString("hex");
  const content: ReplyBlock[] = calls.map((call, index) => ({ type: "tool_use", id: `toolu_${id}${index}`, ...call }));
  if (text) content.unshift({ type: "text", text });
  const outputEstimate = Math.min(Math.ceil(JSON.stringify(content).length / 4), request.max_tokens);
  return {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model: request.model,
    content,
    stop_reason: calls.length > 0 ? "tool_use" : "end_turn",
    stop_sequence: null,
    usage: {
      input_tokens: usage?.input_tokens ?? inputEstimate,
      output_tokens: usage?.output_tokens ?? outputEstimate,
    },
  };
}

/** Replays fixed turns. It keeps no state: the request's own history says which turn is next. */
export function scriptBackend(name: string, model: Extract<ModelConfig, { backend: "script" }>): Backend {
  const readTurns = scriptReader(model.script);
  return {
    name,
    upstreamModel: name,
    contextWindow: model.context_window,
    check: (): void => void readTurns(),
    send: async ({ body, inputEstimate, signal }): Promise<UpstreamReply> => {
      const request = JSON.parse(body) as ScriptRequest;
      const turn = readTurns()[countTurns(request.messages)] ?? PAST_THE_END;
      if (turn.delay) await sleep(Math.min(turn.delay, MAX_TIMER_MS), undefined, { signal });
      const reply = replyOf(turn, request, inputEstimate);
      return {
        status: 200,
        headers: { "content-type": request.stream ? "text/event-stream" : "application/json" },
        body: [Buffer.from(request.stream ? toEventStream(reply) : JSON.stringify(reply))],
      };
    },
  };
}
