import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type ModelConfig, protocolsOf } from "../../contract/config/models.js";
import { MAX_TIMER_MS } from "../../contract/units.js";
import type { Reply } from "../protocols/reply.js";
import type { Backend, UpstreamCall, UpstreamReply } from "./backend.js";
import { scriptReader, type Turn } from "./script-file.js";
import { readScriptRequest } from "./script-request.js";

const PAST_THE_END: Turn = { text: "The script has ended." };

function replyOf({ text = "", tool_calls: calls = [], usage }: Turn, model: string, call: UpstreamCall): Reply {
  const id = randomBytes(8).toString("hex");
  const outputEstimate = Math.min(Math.ceil(JSON.stringify([text, calls]).length / 4), call.outputLimit);
  return {
    id,
    model,
    createdAt: Math.floor(Date.now() / 1000),
    text,
    calls: calls.map((toolCall, index) => ({ id: `${id}${index}`, ...toolCall })),
    usage: {
      input_tokens: usage?.input_tokens ?? call.inputEstimate,
      output_tokens: usage?.output_tokens ?? outputEstimate,
    },
  };
}

/** Replays fixed turns. It keeps no state: the request's own history says which turn is next. */
export function scriptBackend(name: string, model: Extract<ModelConfig, { backend: "script" }>): Backend {
  const readTurns = scriptReader(model.script);
  return {
    name,
    protocols: protocolsOf(model),
    upstreamModel: name,
    contextWindow: model.context_window,
    tokenParam: "max_tokens",
    check: (): void => void readTurns(),
    send: async (call): Promise<UpstreamReply> => {
      const { protocol, signal } = call;
      const { stream, turnsTaken, forcedCall } = readScriptRequest(protocol.name, call.body);
      const turn: Turn = forcedCall ? { tool_calls: [forcedCall] } : (readTurns()[turnsTaken] ?? PAST_THE_END);
      if (turn.delay) await sleep(Math.min(turn.delay, MAX_TIMER_MS), undefined, { signal });
      const reply = replyOf(turn, name, call);
      return {
        status: 200,
        headers: { "content-type": stream ? "text/event-stream" : "application/json" },
        body: [Buffer.from(stream ? protocol.writeStream(reply) : JSON.stringify(protocol.writeBody(reply)))],
      };
    },
  };
}
