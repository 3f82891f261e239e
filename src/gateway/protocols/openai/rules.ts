import { byType, flag, matching, opaque, type Rule, shape, text } from "../allow-list.js";

// Bitmaps only: an SVG can name URLs of its own.
export const inlineImage = matching(/^data:image\/(png|jpeg|jpg|gif|webp);base64,[\w+/=-]*$/);
export const inlinePdf = matching(/^data:application\/pdf;base64,[\w+/=-]*$/);

export const toolMode = matching(/^(auto|none|required)$/);

/** The gateway always sends `store: false`; this counts the requests that asked for more. */
export const notStored: Rule = (value) => (value === false ? value : undefined);

export const functionFields = { description: text, parameters: opaque, strict: flag };
export const schemaFields = { name: text, description: text, schema: opaque, strict: flag };
export const grammarFields = { syntax: matching(/^(lark|regex)$/), definition: text };

const bare = shape({ type: text });

/** The format of a freeform tool's input. */
export function inputFormat(grammar: Rule<Record<string, unknown>>): Rule {
  return byType({ text: bare, grammar });
}

/** The format of the answer. */
export function outputFormat(jsonSchema: Rule<Record<string, unknown>>): Rule {
  return byType({ text: bare, json_object: bare, json_schema: jsonSchema });
}
