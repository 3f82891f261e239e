import { type AllowListRule, allow } from "../allow-list.js";

// Bitmaps only: an SVG can name URLs of its own.
export const inlineImageRule = allow.matching(/^data:image\/(png|jpeg|jpg|gif|webp);base64,[\w+/=-]*$/);
export const inlinePdfRule = allow.matching(/^data:application\/pdf;base64,[\w+/=-]*$/);

export const toolChoiceModeRule = allow.matching(/^(auto|none|required)$/);

/** The gateway always sends `store: false`; this counts the requests that asked for more. */
export const storeFalseRule: AllowListRule = (value) => (value === false ? value : undefined);

export const functionToolRules = { description: allow.string, parameters: allow.anyObject, strict: allow.boolean };
export const jsonSchemaRules = {
  name: allow.string,
  description: allow.string,
  schema: allow.anyObject,
  strict: allow.boolean,
};
export const grammarRules = { syntax: allow.matching(/^(lark|regex)$/), definition: allow.string };

const bare = allow.object({ type: allow.string });

/** The format of a freeform tool's input. */
export function toolInputFormatRule(grammar: AllowListRule<Record<string, unknown>>): AllowListRule {
  return allow.byType({ text: bare, grammar });
}

/** The format of the answer. */
export function outputFormatRule(jsonSchema: AllowListRule<Record<string, unknown>>): AllowListRule {
  return allow.byType({ text: bare, json_object: bare, json_schema: jsonSchema });
}
