import { join } from "node:path";
import { z } from "zod";
import { PACKAGE_ROOT } from "../util/package-root-and-version.js";
import { configFileSchema } from "./schema.js";

/** Written by the build, so it is always that of the installed version. */
export const CONFIG_SCHEMA_FILE = join(PACKAGE_ROOT, "dist", "config.schema.json");

/** Whether this is a `z.preprocess` that expands a lone string, of which zod describes only the long form. */
function takesShorthand({ _zod: { def } }: z.core.$ZodTypes): boolean {
  if (def.type !== "pipe" || !(def.in instanceof z.ZodTransform)) return false;
  return typeof def.in.safeParse("text").data === "object";
}

/** The config as it is written, for editors. Rules that span keys or need code are left to the loader. */
export function configJsonSchema(): object {
  const schema = z.toJSONSchema(configFileSchema, {
    io: "input",
    target: "draft-7",
    override: ({ zodSchema, jsonSchema }) => {
      if (!takesShorthand(zodSchema) || typeof jsonSchema.type !== "string") return;
      // Keywords for a list or a mapping say nothing about a string.
      Object.assign(jsonSchema, { type: [jsonSchema.type, "string"] });
    },
  });
  return { title: "agentbox.yaml", ...schema };
}
