import { join } from "node:path";
import { z } from "zod";
import { objectOrEmpty } from "../util/json.js";
import { PACKAGE_ROOT } from "../util/package-root-and-version.js";
import { PROVIDERS } from "./providers.js";
import { configFileSchema } from "./schema.js";
import { acceptsStringShorthand } from "./yaml/expected-value.js";

/** Written by the build, so it is always that of the installed version. */
export const CONFIG_SCHEMA_FILE = join(PACKAGE_ROOT, "dist", "config.schema.json");

/** A remote model that names a provider need not have the keys that `applyProviderPreset` fills in. */
function allowPresets(entry: z.core.JSONSchema.BaseSchema): void {
  const { required = [], properties } = entry;
  const backend = objectOrEmpty(properties?.backend).const;
  const own = Object.values(PROVIDERS).filter((preset) => preset.backend === backend);
  const presets = own.map(({ name, endpoint }) => ({
    required: endpoint ? ["provider"] : ["provider", "endpoint"],
    properties: { provider: { const: name } },
  }));
  Object.assign(entry, { required: ["model_name"], if: { anyOf: presets }, else: { required } });
}

/** The config as it is written, for editors. Rules that span keys or need code are left to the loader. */
export function configJsonSchema(): object {
  const schema = z.toJSONSchema(configFileSchema, {
    io: "input",
    target: "draft-7",
    override: ({ zodSchema, jsonSchema }) => {
      if (jsonSchema.properties?.provider) allowPresets(jsonSchema);
      if (!acceptsStringShorthand(zodSchema) || typeof jsonSchema.type !== "string") return;
      // Keywords for a list or a mapping say nothing about a string.
      Object.assign(jsonSchema, { type: [jsonSchema.type, "string"] });
    },
  });
  return { title: "agentbox.yaml", ...schema };
}
