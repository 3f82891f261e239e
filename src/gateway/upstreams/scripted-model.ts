import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { type ModelConfig, nativeProtocols, type WireProtocol } from "../../config/models.js";
import { readTextFile } from "../../config/text-file.js";
import { durationMsSchema } from "../../config/value-schemas.js";
import { withTextKind } from "../../config/yaml/expected-value.js";
import { LARGE_FILE_LIMITS, parseYamlWithSchema } from "../../config/yaml-file.js";
import { isObject, type JsonObject, objectOrEmpty } from "../../util/json.js";
import { MAX_TIMER_MS } from "../../util/units.js";
import { ZERO_TOKEN_COUNTS } from "../budget/tokens-and-cost.js";
import { type ToolCall, textPart } from "../protocols/neutral-form.js";
import { newReplyMeta, type ReplyEvent, type ReplyStopAndUsage } from "../protocols/reply-events.js";
import { isModelOutputItem } from "../protocols/responses/sanitise-request.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";

const tokens = z.int().nonnegative().optional();

const toolCallSchema = z.strictObject({
  name: z.string().min(1),
  namespace: z.string().min(1).optional(),
  input: z
    .union([z.record(z.string(), z.unknown()), z.string()], "must be a mapping, or text for a freeform tool")
    .default({}),
});
type ScriptedCall = z.output<typeof toolCallSchema>;

const turnSchema = z.strictObject({
  text: withTextKind("prose", z.string()).optional(),
  tool_calls: z.array(toolCallSchema).optional(),
  delay: durationMsSchema.optional(),
  usage: z.strictObject({ input_tokens: tokens, output_tokens: tokens }).optional(),
});
type ScriptTurn = z.output<typeof turnSchema>;

const scriptSchema = z.strictObject({ turns: z.array(turnSchema) });

/** A script is read for every request, so that it can be edited while agentbox runs. */
export function readScriptTurns(path: string): ScriptTurn[] {
  const text = readTextFile(path, "backend_unavailable", LARGE_FILE_LIMITS.maxBytes);
  return parseYamlWithSchema(text, scriptSchema, { name: path, code: "backend_unavailable", limits: LARGE_FILE_LIMITS })
    .value.turns;
}

const PLACEHOLDERS: JsonObject = { string: "Scripted", number: 0, integer: 0, boolean: false, array: [], null: null };

/** A small value of the type that a schema asks for. */
function placeholderFor(schema: unknown): unknown {
  if (!isObject(schema)) return {};
  if (Array.isArray(schema.enum)) return schema.enum[0];
  const [type] = [schema.type].flat();
  if (typeof type === "string" && Object.hasOwn(PLACEHOLDERS, type)) return PLACEHOLDERS[type];
  const properties = Object.entries(objectOrEmpty(schema.properties));
  return Object.fromEntries(properties.map(([name, property]) => [name, placeholderFor(property)]));
}

/** Chat Completions nests what the other protocols keep beside `type`. */
function unwrap(value: JsonObject): JsonObject {
  const inner = value.function ?? value.custom;
  return isObject(inner) ? inner : value;
}

/** The call that the request leaves no choice about, as when an agent asks for a session's title. */
function findForcedCall(body: JsonObject): ScriptedCall | undefined {
  const tools = ((body.tools ?? []) as JsonObject[]).map(unwrap);
  const choice = isObject(body.tool_choice) ? unwrap(body.tool_choice) : { type: body.tool_choice };
  const onlyOne = tools.length === 1 && (choice.type === "required" || choice.type === "any");
  const tool = onlyOne ? tools[0] : tools.find(({ name }) => name === choice.name);
  if (typeof tool?.name !== "string") return undefined;
  const input = placeholderFor(tool.parameters ?? tool.input_schema);
  return { name: tool.name, input: isObject(input) ? input : {} };
}

function countModelTurns(protocol: WireProtocol, body: JsonObject): number {
  const spoken =
    protocol === "responses"
      ? (body.input as JsonObject[]).map(isModelOutputItem)
      : (body.messages as JsonObject[]).map(({ role }) => role === "assistant");
  // The model's entries in a row are one turn.
  return spoken.filter((byModel, index) => byModel && !spoken[index - 1]).length;
}

const PAST_THE_END: ScriptTurn = { text: "The script has ended." };

/** Only Responses has namespaces and freeform tools. */
function toToolCall({ name, namespace, input }: ScriptedCall, id: string, protocol: WireProtocol): ToolCall {
  if (typeof input === "string" && protocol === "responses") {
    return { type: "call", kind: "freeform", id, name, namespace, input };
  }
  const json = JSON.stringify(typeof input === "string" ? { input } : input);
  return { type: "call", kind: "function", id, name, namespace, input: json };
}

function writeReply(turn: ScriptTurn, model: string, call: UpstreamRequest, stream: boolean): string {
  const { text = "", tool_calls: calls = [], usage } = turn;
  const { protocol } = call;
  const head = newReplyMeta(model, true);
  const events: ReplyEvent[] = [
    ...(text ? [textPart(text)] : []),
    ...calls.map((each, index) => toToolCall(each, `call_${head.id}${index}`, protocol.name)),
  ];
  const outputEstimate = Math.min(Math.ceil(JSON.stringify([text, calls]).length / 4), call.outputLimit);
  const input_tokens = usage?.input_tokens ?? call.inputEstimate;
  const ending: ReplyStopAndUsage = {
    stop: calls.length > 0 ? "calls" : "end",
    usage: { ...ZERO_TOKEN_COUNTS, input_tokens, output_tokens: usage?.output_tokens ?? outputEstimate },
    reasoningTokens: 0,
  };
  if (!stream) return JSON.stringify(protocol.writeBody(head, events, ending));
  const writer = protocol.createWriter(head);
  return writer.start() + events.map((event) => writer.write(event)).join("") + writer.end(ending);
}

/** Replays fixed turns. It keeps no state: the request's own history says which turn is next. */
export function createScriptedUpstream(name: string, model: Extract<ModelConfig, { backend: "script" }>): Upstream {
  return {
    name,
    protocols: nativeProtocols(model),
    upstreamModel: name,
    contextWindow: model.context_window,
    tokenParam: "max_tokens",
    check: (): void => void readScriptTurns(model.script),
    send: async (call): Promise<UpstreamReply> => {
      const { protocol, signal } = call;
      // The gateway itself built this body, so its shape is known.
      const body = JSON.parse(call.body.toString()) as JsonObject;
      const stream = body.stream === true;
      const forcedCall = findForcedCall(body);
      const turn: ScriptTurn = forcedCall
        ? { tool_calls: [forcedCall] }
        : (readScriptTurns(model.script)[countModelTurns(protocol.name, body)] ?? PAST_THE_END);
      if (turn.delay) await sleep(Math.min(turn.delay, MAX_TIMER_MS), undefined, { signal });
      return {
        status: 200,
        headers: { "content-type": stream ? "text/event-stream" : "application/json" },
        body: [Buffer.from(writeReply(turn, name, call, stream))],
      };
    },
  };
}
