import { isCount, type JsonObject } from "../../../util/json.js";
import type { PromptSize } from "../../budget/prompt-size.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowRule, allow } from "../allow-list.js";
import type { TargetModel } from "../protocol-interface.js";

/** A Chat or Responses request after its allow-lists. */
export interface OpenAiRequest {
  /** Every field of the request except those below. */
  head: JsonObject;
  history: JsonObject[];
  /** The output limit. */
  asked: number | undefined;
  stream: boolean | undefined;
}

const typeOnly = allow.typed({});

/** The allow-list rules that Chat and Responses share. */
export const openAiAllowRules = {
  // Bitmaps only: an SVG can name URLs of its own.
  inlineImage: allow.matching(/^data:image\/(png|jpeg|jpg|gif|webp);base64,[\w+/=-]*$/),
  inlinePdf: allow.matching(/^data:application\/pdf;base64,[\w+/=-]*$/),
  toolMode: allow.matching(/^(auto|none|required)$/),
  /** The gateway always sends `store: false`. This rule only counts the requests that asked for storage. */
  notStored: (value: unknown): false | undefined => (value === false ? value : undefined),
  functionFields: { description: allow.string, parameters: allow.anyObject, strict: allow.boolean },
  schemaFields: { name: allow.string, description: allow.string, schema: allow.anyObject, strict: allow.boolean },
  grammarFields: { syntax: allow.matching(/^(lark|regex)$/), definition: allow.string },
  toolInputFormat: (grammar: AllowRule<JsonObject>): AllowRule => allow.byType({ text: typeOnly, grammar }),
  outputFormat: (json_schema: AllowRule<JsonObject>): AllowRule =>
    allow.byType({ text: typeOnly, json_object: typeOnly, json_schema }),
};

const MIN_DEFAULT = 1024;

export function checkOutputLimit(field: string, asked: unknown): number | undefined {
  if (asked === undefined || (isCount(asked) && asked > 0)) return asked;
  throw new GatewayError("invalid", `${field} must be a whole number above zero.`);
}

/**
 * For a request that names no limit, since the budget needs one. vLLM refuses a limit that does not fit in the window
 * beside the prompt, whose size is only a guess, so half of the likely room is taken.
 */
export function defaultOutputLimit(usual: number, prompt: PromptSize, { contextWindow }: TargetModel): number {
  if (!contextWindow) return usual;
  return Math.min(usual, Math.max(MIN_DEFAULT, Math.floor((contextWindow - prompt.estimate) / 2)));
}
