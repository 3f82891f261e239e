import { z } from "zod";
import { durationMs } from "../../contract/config/values.js";
import { readTextFile } from "../../contract/text-file.js";
import { parseYaml } from "../../contract/yaml-file.js";

const tokens = z.int().nonnegative().optional();

const turnSchema = z.strictObject({
  text: z.string().optional(),
  tool_calls: z
    .array(z.strictObject({ name: z.string().min(1), input: z.record(z.string(), z.json()).default({}) }))
    .optional(),
  delay: durationMs.optional(),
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
