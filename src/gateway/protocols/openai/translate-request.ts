import { type JsonObject, objectOrEmpty, stringOrEmpty } from "../../../util/json.js";
import { traitsOf } from "../fit-request-to-model.js";
import { type ContentPart, type MediaPart, type OutputFormat, type ToolDefinition, textPart } from "../neutral-form.js";
import type { TargetModel } from "../protocol-interface.js";

/** OpenAI requires a file name, which the other protocols do not carry. */
export const DEFAULT_PDF_FILENAME = "document.pdf";

export function toDataUrl({ mediaType, data }: MediaPart): string {
  return `data:${mediaType};base64,${data}`;
}

function readPart(part: JsonObject): ContentPart {
  const url =
    objectOrEmpty(part.image_url).url ?? part.image_url ?? objectOrEmpty(part.file).file_data ?? part.file_data;
  if (typeof url !== "string") return textPart(stringOrEmpty(part.text ?? part.refusal));
  const mediaType = url.slice("data:".length, url.indexOf(";")).replace("/jpg", "/jpeg");
  return { type: "media", mediaType, data: url.slice(url.indexOf(",") + 1) };
}

export function readOpenAiContent(content: unknown): ContentPart[] {
  return Array.isArray(content) ? content.map(readPart) : [textPart(stringOrEmpty(content))];
}

/** `fields` are those that Chat nests and Responses keeps beside `type`. */
export function readOpenAiTool(type: unknown, fields: JsonObject): ToolDefinition {
  const format = objectOrEmpty(fields.format);
  return {
    kind: type === "custom" ? "freeform" : "function",
    name: fields.name as string,
    description: fields.description as string | undefined,
    schema: fields.parameters as JsonObject | undefined,
    strict: fields.strict as boolean | undefined,
    grammar: (format.type === "grammar" ? (format.grammar ?? format) : undefined) as ToolDefinition["grammar"],
  };
}

export function readOutputFormat(type: unknown, fields: JsonObject): OutputFormat | undefined {
  return type === "json_schema" || type === "json_object" ? (fields as OutputFormat) : undefined;
}

export function writeOutputFormat({ name = "answer", description, schema, strict }: OutputFormat): JsonObject {
  return { name, description, schema, strict };
}

/** Few servers know `max`, so only a model whose efforts are known may get it. */
export function toOpenAiEffort(effort: string | undefined, target: TargetModel): string | undefined {
  return effort === "max" && !traitsOf(target).efforts ? "xhigh" : effort;
}
