import { isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { Removed } from "../allow-list.js";
import type { Target } from "../protocol.js";
import { isCallSignature, isPacked, type Recall } from "../seal.js";
import { SchemaReducer } from "./gemini-schema.js";

/** What Google says to send with a call whose signature is gone, or that another model made. */
const NO_SIGNATURE = "skip_thought_signature_validator";
const REFUSED_FIELDS = ["prompt_cache_key", "verbosity", "frequency_penalty", "presence_penalty", "seed"];

export function isGemini({ upstreamModel }: Target): boolean {
  return /gemini/i.test(upstreamModel);
}

export function signatureOf(call: JsonObject): string {
  return stringOf(objectOf(objectOf(call.extra_content).google).thought_signature);
}

export function signedWith(signature: string | undefined): JsonObject | undefined {
  return signature ? { google: { thought_signature: signature } } : undefined;
}

/** Most clients do not know the field, and Gemini refuses a turn whose first call comes back without it. */
export function restoreSignatures(history: JsonObject[], required: boolean, recall: Recall | undefined): void {
  for (const { tool_calls } of history) {
    for (const [index, call] of objectsOf(tool_calls).entries()) {
      const given = signatureOf(call);
      if (given && !isPacked(given)) continue;
      const remembered = recall?.(call.id as string).find(isCallSignature)?.signature;
      call.extra_content = signedWith(remembered ?? (required && index === 0 ? NO_SIGNATURE : undefined));
    }
  }
}

/** Takes out of a request's settings what Gemini's endpoint answers with a 400. */
export function fitGemini(head: JsonObject, removed: Removed): void {
  for (const field of REFUSED_FIELDS.filter((each) => head[each] !== undefined)) {
    head[field] = undefined;
    removed.add("field", field);
  }
  if (head.reasoning_effort === "xhigh") head.reasoning_effort = "high";
  const reducer = new SchemaReducer();
  for (const { function: fields } of objectsOf(head.tools)) {
    if (!isObject(fields) || !isObject(fields.parameters)) continue;
    const schema = reducer.reduce(fields.parameters);
    fields.parameters = schema.properties || schema.anyOf ? schema : undefined;
  }
}
