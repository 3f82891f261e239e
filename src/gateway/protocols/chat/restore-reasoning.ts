import { type JsonObject, objectsInArray } from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import type { TargetModel } from "../protocol-interface.js";
import { isToolCallSignature, type ReasoningLookup } from "../reasoning-block.js";
import { isGemini, restoreThoughtSignatures } from "./gemini.js";
import { reasoningDetailsRule, reasoningFields } from "./reasoning-details.js";

/** Puts back the reasoning that a Chat client did not keep and that the model's server wants with its tool calls. */
export function restoreReasoning(
  history: JsonObject[],
  target: TargetModel,
  removed: RequestRemovalCounts,
  findReasoning: ReasoningLookup | undefined,
): void {
  // OpenRouter carries Gemini's signatures in its own field.
  const needsSignatures = isGemini(target) && target.provider?.name !== "openrouter";
  for (const message of history) {
    const calls = objectsInArray(message.tool_calls);
    if (calls.length === 0) continue;
    const blocks = calls.flatMap(({ id }) => findReasoning?.(id as string) ?? []);
    restoreThoughtSignatures(calls, needsSignatures, blocks.filter(isToolCallSignature));
    if (!target.provider?.quirks.chat?.reasoningField) continue;
    const { reasoning_details, ...texts } = reasoningFields(blocks.filter((block) => !isToolCallSignature(block)));
    message.reasoning_details = reasoningDetailsRule(reasoning_details, removed) ?? message.reasoning_details;
    // OpenAI's own client keeps only the last piece of a streamed field that it does not know.
    if (Object.keys(texts).length > 0)
      Object.assign(message, { reasoning: undefined, reasoning_content: undefined }, texts);
  }
}
