import { setTimeout as sleep } from "node:timers/promises";
import { type ModelConfig, nativeProtocols, type WireProtocol } from "../../config/models.js";
import { MAX_TIMER_MS } from "../../util/units.js";
import { NO_TOKENS } from "../budget/ledger.js";
import { type Call, textPart } from "../protocols/conversation.js";
import { type Ending, newHead, type ReplyEvent } from "../protocols/reply.js";
import type { Backend, UpstreamCall, UpstreamReply } from "./backend.js";
import { type ScriptedCall, scriptReader, type Turn } from "./script-file.js";
import { readScriptRequest } from "./script-request.js";

const PAST_THE_END: Turn = { text: "The script has ended." };

/** Only Responses has namespaces and freeform tools. */
function callOf({ name, namespace, input }: ScriptedCall, id: string, protocol: WireProtocol): Call {
  if (typeof input === "string" && protocol === "responses") {
    return { type: "call", kind: "freeform", id, name, namespace, input };
  }
  const json = JSON.stringify(typeof input === "string" ? { input } : input);
  return { type: "call", kind: "function", id, name, namespace, input: json };
}

function replyOf(
  { text = "", tool_calls: calls = [], usage }: Turn,
  model: string,
  call: UpstreamCall,
  stream: boolean,
): string {
  const { protocol } = call;
  const head = newHead(model, true);
  const events: ReplyEvent[] = [
    ...(text ? [textPart(text)] : []),
    ...calls.map((each, index) => callOf(each, `call_${head.id}${index}`, protocol.name)),
  ];
  const outputEstimate = Math.min(Math.ceil(JSON.stringify([text, calls]).length / 4), call.outputLimit);
  const input_tokens = usage?.input_tokens ?? call.inputEstimate;
  const ending: Ending = {
    stop: calls.length > 0 ? "calls" : "end",
    usage: { ...NO_TOKENS, input_tokens, output_tokens: usage?.output_tokens ?? outputEstimate },
    reasoningTokens: 0,
  };
  if (!stream) return JSON.stringify(protocol.writeBody(head, events, ending));
  const writer = protocol.createWriter(head);
  return writer.start() + events.map((event) => writer.write(event)).join("") + writer.end(ending);
}

/** Replays fixed turns. It keeps no state: the request's own history says which turn is next. */
export function scriptBackend(name: string, model: Extract<ModelConfig, { backend: "script" }>): Backend {
  const readTurns = scriptReader(model.script);
  return {
    name,
    protocols: nativeProtocols(model),
    upstreamModel: name,
    contextWindow: model.context_window,
    tokenParam: "max_tokens",
    check: (): void => void readTurns(),
    send: async (call): Promise<UpstreamReply> => {
      const { protocol, signal } = call;
      const { stream, turnsTaken, forcedCall } = readScriptRequest(protocol.name, call.body.toString());
      const turn: Turn = forcedCall ? { tool_calls: [forcedCall] } : (readTurns()[turnsTaken] ?? PAST_THE_END);
      if (turn.delay) await sleep(Math.min(turn.delay, MAX_TIMER_MS), undefined, { signal });
      return {
        status: 200,
        headers: { "content-type": stream ? "text/event-stream" : "application/json" },
        body: [Buffer.from(replyOf(turn, name, call, stream))],
      };
    },
  };
}
