import { z } from "zod";
import { readTextFile } from "../../config/text-file.js";
import { durationMsSchema } from "../../config/value-schemas.js";
import { parseYaml } from "../../config/yaml-file.js";

const tokens = z.int().nonnegative().optional();

const toolCallSchema = z.strictObject({
  name: z.string().min(1),
  namespace: z.string().min(1).optional(),
  input: z
    .union([z.record(z.string(), z.unknown()), z.string()], "must be a mapping, or text for a freeform tool")
    .default({}),
});
export type ScriptedCall = z.output<typeof toolCallSchema>;

const turnSchema = z.strictObject({
  text: z.string().optional(),
  tool_calls: z.array(toolCallSchema).optional(),
  delay: durationMsSchema.optional(),
  usage: z.strictObject({ input_tokens: tokens, output_tokens: tokens }).optional(),
});
export type Turn = z.output<typeof turnSchema>;

const scriptSchema = z.strictObject({ turns: z.array(turnSchema) });

/** Gives a script's turns as they now are on disk, parsing it again only when its text has changed. */
export function scriptReader(path: string): () => Turn[] {
  let last: { text: string; turns: Turn[] } | undefined;
  return () => {
    const text = readTextFile(path, "backend_unavailable");
    if (last?.text !== text) {
      last = { text, turns: parseYaml(text, scriptSchema, { name: path, code: "backend_unavailable" }).value.turns };
    }
    return last.turns;
  };
}
