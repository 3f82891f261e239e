import type { ModelTraits, ThinkingType } from "../../../config/model-traits.js";
import { isCount, type JsonObject, objectOrEmpty } from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import {
  dropFields,
  emulateForcedToolOrPrefill,
  fitEffort,
  forcesTool,
  neverReasons,
  type RequestFitResult,
} from "../fit-request-to-model.js";
import { type AnthropicMessage, isThinkingBlock, toContentBlocks } from "./message-allow-list.js";

export const MIN_THINKING_BUDGET = 1024;
const THINKING_BUDGETS = { low: 2048, medium: 8192, high: 16_384 };

/** Lets a request set `thinking.block_binding`. */
export const THINKING_BINDING_BETA = "thinking-binding-controls-2026-08-01";
const DROP_STALE_THINKING = { prefix_mismatch_behavior: "drop_block" };

export function effortForThinkingBudget(budget: unknown): string | undefined {
  if (!isCount(budget)) return undefined;
  return budget <= THINKING_BUDGETS.low ? "low" : budget <= THINKING_BUDGETS.medium ? "medium" : "high";
}

export function isThinkingOn(thinking: unknown, reasonsByDefault = false): boolean {
  const { type } = objectOrEmpty(thinking);
  return type === undefined ? reasonsByDefault : type === "enabled" || type === "adaptive";
}

/** With a budget, Anthropic refuses a tool loop that does not begin with its thinking. */
export function toolLoopLacksThinking(history: AnthropicMessage[]): boolean {
  const asked = history.findLastIndex(
    ({ role, content }) => role === "user" && toContentBlocks(content)[0]?.type !== "tool_result",
  );
  const first = toContentBlocks(history[asked + 1]?.content ?? [])[0];
  return first !== undefined && !isThinkingBlock(first);
}

interface Reasoning {
  thinking: JsonObject | undefined;
  effort: unknown;
}

function budgetFor(effort: unknown, fields: JsonObject, history: AnthropicMessage[]): JsonObject | undefined {
  const wanted = effort === "low" || effort === "medium" ? THINKING_BUDGETS[effort] : THINKING_BUDGETS.high;
  const budget_tokens = Math.min(wanted, Math.floor((fields.max_tokens as number) / 2));
  if (forcesTool(fields.tool_choice) || budget_tokens < MIN_THINKING_BUDGET || toolLoopLacksThinking(history))
    return undefined;
  return { type: "enabled", budget_tokens };
}

/** The nearest that the model has to the kind of thinking that the request asks for. */
function nearestThinking(
  { thinking, effort }: Reasoning,
  types: readonly ThinkingType[],
  budget: () => JsonObject | undefined,
): Reasoning {
  if (!thinking || types.includes(thinking.type as ThinkingType)) return { thinking, effort };
  if (!isThinkingOn(thinking)) {
    const off = types.find((type) => type === "disabled" || type === "between_tools");
    return off ? { thinking: { type: off }, effort } : { thinking: { type: "adaptive" }, effort: effort ?? "low" };
  }
  if (!types.includes("adaptive")) return { thinking: types.includes("enabled") ? budget() : undefined, effort };
  const adaptive = { type: "adaptive", display: thinking.display };
  return { thinking: adaptive, effort: effort ?? effortForThinkingBudget(thinking.budget_tokens) };
}

function fitReasoning(
  fields: JsonObject,
  history: AnthropicMessage[],
  traits: ModelTraits,
  removed: RequestRemovalCounts,
): void {
  const { effort: askedEffort, ...output } = objectOrEmpty(fields.output_config);
  const asked = { thinking: fields.thinking as JsonObject | undefined, effort: askedEffort };
  const budget = (): JsonObject | undefined => budgetFor(askedEffort, fields, history);
  const types = traits.thinking ?? (neverReasons(traits) ? ["disabled"] : undefined);
  const { thinking, effort: wanted } = types ? nearestThinking(asked, types, budget) : asked;
  if (thinking !== asked.thinking) {
    removed.add("thinking", thinking ? `${asked.thinking?.type}-to-${thinking.type}` : asked.thinking?.type);
    fields.thinking = thinking;
    // Clearing old thinking is refused while thinking is off.
    if (!isThinkingOn(thinking, traits.reasonsByDefault)) dropFields(fields, ["context_management"], removed);
  }
  // Messages has no effort below `low`. A Claude that thinks by default must think at those above `high`.
  const turnedOff = traits.thinking && traits.reasonsByDefault && !isThinkingOn(thinking, true);
  const lacking = ["none", "minimal", ...(turnedOff ? ["xhigh", "max"] : [])];
  const offered = traits.efforts?.filter((each) => !lacking.includes(each));
  const effort = fitEffort(wanted, offered, removed);
  if (effort !== askedEffort) fields.output_config = effort || output.format ? { effort, ...output } : undefined;
}

/**
 * Has Anthropic leave out the thinking that a change earlier in the conversation has made invalid, where it would
 * otherwise refuse the request. Only Anthropic can tell which blocks those are. It is set from the first request on, so
 * that the thinking settings, on which the prompt's cache depends, never change.
 */
function tolerateChangedPrefix(fields: JsonObject): void {
  if (!isThinkingOn(fields.thinking, true)) return;
  fields.thinking = { type: "adaptive", ...objectOrEmpty(fields.thinking), block_binding: DROP_STALE_THINKING };
}

/** Changes a Messages request into one that the model accepts. */
export function fitMessagesRequest(
  fields: JsonObject,
  history: AnthropicMessage[],
  traits: ModelTraits,
  removed: RequestRemovalCounts,
): RequestFitResult {
  fitReasoning(fields, history, traits, removed);
  const thinks = isThinkingOn(fields.thinking, traits.reasonsByDefault);
  dropFields(fields, traits.refusedFields, removed);
  if (thinks) dropFields(fields, traits.refusedWhileReasoning, removed);
  // Claude takes at most one of the two.
  if (traits.thinking && fields.temperature !== undefined) dropFields(fields, ["top_p"], removed);
  if (traits.bindsThinking) tolerateChangedPrefix(fields);
  // Any Claude refuses both while it thinks on a budget.
  const onBudget = traits.thinking && objectOrEmpty(fields.thinking).type === "enabled";
  return emulateForcedToolOrPrefill(
    fields,
    history,
    onBudget ? { refusesForcedTool: true, refusesPrefill: true } : traits,
    removed,
  );
}
