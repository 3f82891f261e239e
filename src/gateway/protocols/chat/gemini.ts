import { isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { RemovedCounts } from "../allow-list.js";
import type { TargetModel } from "../protocol.js";
import { isEncodedReasoning, isToolCallSignature, type ReasoningLookup } from "../reasoning-block.js";
import { GeminiSchemaSimplifier } from "./gemini-schema.js";

/** What Google says to send with a call whose signature is gone, or that another model made. */
const NO_SIGNATURE = "skip_thought_signature_validator";
const REFUSED_FIELDS = ["prompt_cache_key", "verbosity", "frequency_penalty", "presence_penalty", "seed"];

export function isGemini({ upstreamModel }: TargetModel): boolean {
  return /gemini/i.test(upstreamModel);
}

export function readThoughtSignature(call: JsonObject): string {
  return stringOf(objectOf(objectOf(call.extra_content).google).thought_signature);
}

export function thoughtSignatureField(signature: string | undefined): JsonObject | undefined {
  return signature ? { google: { thought_signature: signature } } : undefined;
}

/** Most clients do not know the field, and Gemini refuses a turn whose first call comes back without it. */
export function restoreThoughtSignatures(
  history: JsonObject[],
  required: boolean,
  findReasoning: ReasoningLookup | undefined,
): void {
  for (const { tool_calls } of history) {
    for (const [index, call] of objectsOf(tool_calls).entries()) {
      const given = readThoughtSignature(call);
      if (given && !isEncodedReasoning(given)) continue;
      const remembered = findReasoning?.(call.id as string).find(isToolCallSignature)?.signature;
      call.extra_content = thoughtSignatureField(remembered ?? (required && index === 0 ? NO_SIGNATURE : undefined));
    }
  }
}

/** Takes out of a request's settings what Gemini's endpoint answers with a 400. */
export function adaptRequestForGemini(head: JsonObject, removed: RemovedCounts): void {
  for (const field of REFUSED_FIELDS.filter((each) => head[each] !== undefined)) {
    head[field] = undefined;
    removed.add("field", field);
  }
  if (head.reasoning_effort === "xhigh") head.reasoning_effort = "high";
  const reducer = new GeminiSchemaSimplifier();
  for (const { function: fields } of objectsOf(head.tools)) {
    if (!isObject(fields) || !isObject(fields.parameters)) continue;
    const schema = reducer.reduce(fields.parameters);
    fields.parameters = schema.properties || schema.anyOf ? schema : undefined;
  }
}
