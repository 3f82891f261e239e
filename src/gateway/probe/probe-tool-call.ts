import { isLocalModel, type ModelConfig } from "../../config/models.js";
import type { ReplyEnding } from "../../contract/internal/gateway-api.js";
import type { SuggestedModelSettings } from "../../contract/public/model-probe.js";
import { parseObject } from "../../util/json.js";
import { GatewayError } from "../gateway-error.js";
import type { ToolCall } from "../protocols/neutral-form.js";
import { isNormalEnding } from "../runs/ask-again.js";
import { type AgentRequestFormat, PROBE_TOOL_ARGUMENT, PROBE_TOOL_NAME } from "./agent-request-formats.js";
import type { FailedProbeRequest, ProbeSender } from "./probe-sender.js";
import { type AgentReply, readAgentReply } from "./read-agent-reply.js";
import { suggestModelChanges } from "./suggest-model-changes.js";

/** Enough for a model that reasons before it calls. Only the second request has the agent's own, much larger, limit. */
const FIRST_OUTPUT_LIMIT = 4096;

/** How far a two-turn tool call got. */
export interface ToolCallProbeOutcome {
  /** How many of the two went well. */
  turns: number;
  /** What went wrong and what to do about it. Absent if nothing did. */
  finding?: string;
  /** What was left untried, although nothing went wrong. */
  caveat?: string;
  /** The finding without its advice, for when a better one has been found. */
  fault?: string;
  /** What the server or the model said. Untrusted. */
  detail?: string;
  suggestions: SuggestedModelSettings[];
  /** The server knew the route and the key. */
  reachedModel: boolean;
  /** It failed for a reason that says nothing about the config, such as a busy server or a spent budget. */
  isTemporary?: boolean;
}

function toolAdvice({ backend }: ModelConfig): string {
  if (backend === "script") return "a script gives only its own turns, so probe a real model";
  if (backend === "llama_cpp")
    return "choose a model that supports tools, or name a template that shows them with --chat-template in args";
  return backend === "vllm"
    ? "check that args has --enable-auto-tool-choice and the --tool-call-parser of this model's family"
    : "choose a model that supports tools";
}

function refused(
  model: ModelConfig,
  refusal: FailedProbeRequest,
  turns: number,
  sentImage: boolean,
): ToolCallProbeOutcome {
  const { error, status, text: detail, ignoredLimit } = refusal;
  const { problem, retry } = error.details;
  const common = { turns, detail, reachedModel: error.reason !== "unavailable" && status !== 405 && status !== 501 };
  if (problem?.reason === "empty_account") return { ...common, finding: problem.message, suggestions: [] };
  const suggestions = suggestModelChanges(model, refusal, sentImage);
  const request = turns === 0 ? "a request with a tool" : "the request that follows a tool call";
  const fault = status && status !== 200 ? `The server refused ${request} (status ${status}).` : undefined;
  const isRejected = error.reason === "upstream" && !retry && !ignoredLimit;
  let finding = problem?.message ?? error.message;
  if (error.reason === "overflow") {
    const raise = isLocalModel(model) ? "raise context_window" : "set context_window to the model's window";
    finding = `The request and its output limit do not fit in the model's window; ${raise}, or lower max_output_tokens.`;
  } else if (isRejected && fault) {
    const advice = /tool|function/i.test(detail) && turns === 0 ? toolAdvice(model) : "see the server's own words";
    finding = `${fault.slice(0, -1)}; ${advice}.`;
  }
  return {
    ...common,
    finding,
    ...(fault && { fault }),
    suggestions,
    isTemporary: Boolean(retry) && suggestions.length === 0,
  };
}

function isRightCall({ name, kind, input }: ToolCall): boolean {
  if (kind === "freeform") return input.includes(PROBE_TOOL_NAME) && input.includes(`${PROBE_TOOL_ARGUMENT}`);
  return name === PROBE_TOOL_NAME && Number(parseObject(input)?.number) === PROBE_TOOL_ARGUMENT;
}

function noCall(
  model: ModelConfig,
  { calls: [wrong], text }: AgentReply,
  ending: ReplyEnding | undefined,
): ToolCallProbeOutcome {
  const instead =
    ending === "length" ? "reached its output limit without calling the tool" : "answered without calling the tool";
  const what = wrong ? "made a call, but with the wrong tool or arguments" : instead;
  const detail = wrong ? `${wrong.name} ${wrong.input}` : text;
  return { turns: 0, finding: `The model ${what}; ${toolAdvice(model)}.`, detail, suggestions: [], reachedModel: true };
}

function describeLowered(limit: number): string {
  return `The probe's budget or a daily cap left room for only ${limit} output tokens, so the agent's own limit was not tried.`;
}

/** Asks for a tool call as one agent would, and then sends the model's reply back with the tool's result. */
export async function probeToolCall(
  sender: ProbeSender,
  shape: AgentRequestFormat,
  model: ModelConfig,
  signal: AbortSignal,
): Promise<ToolCallProbeOutcome> {
  let turns = 0;
  const stopped = (finding: string): ToolCallProbeOutcome => ({
    turns,
    finding,
    suggestions: [],
    reachedModel: true,
    isTemporary: true,
  });
  try {
    const opening = shape.request([]);
    const first = await sender.send(opening, signal, FIRST_OUTPUT_LIMIT);
    if ("refusal" in first) return refused(model, first.refusal, turns, false);
    if (first.loweredTo && first.ending === "length") return stopped(describeLowered(first.loweredTo));
    const reply = readAgentReply(opening.protocol, first.stream);
    if (!reply.calls.some(isRightCall)) return noCall(model, reply, first.ending);
    turns++;
    const second = await sender.send(shape.request(shape.answer(reply)), signal);
    if ("refusal" in second) return refused(model, second.refusal, turns, shape.sendsImage);
    const caveat = second.loweredTo && describeLowered(second.loweredTo);
    if (isNormalEnding(second.ending))
      return { turns: 2, ...(caveat && { caveat }), suggestions: [], reachedModel: true };
    if (caveat && second.ending === "length") return stopped(caveat);
    const finding = `The model called the tool, but gave no finished reply to its result (${second.ending ?? "unknown"}); try again, or choose another model.`;
    return {
      turns,
      finding,
      detail: readAgentReply(opening.protocol, second.stream).text,
      suggestions: [],
      reachedModel: true,
    };
  } catch (error) {
    if (signal.aborted) return stopped("The model did not answer in the time that a probe waits; try again later.");
    if (!(error instanceof GatewayError)) throw error;
    if (error.details.problem?.kind === "daily_cap") return stopped(error.message);
    if (error.reason === "budget") return stopped("The probe has spent all that it may; check the model's price.");
    // The gateway refused the model's own reply when it came back, as it would in a task.
    const finding = "The model's reply cannot be sent back to it; choose another model.";
    return { turns, finding, detail: error.message, suggestions: [], reachedModel: true };
  }
}
