import type { z } from "zod";
import { isObject, type JsonObject, objectOrEmpty } from "../util/json.js";
import { isMessagesEndpoint, protocolOfEndpoint } from "./model-endpoint-urls.js";
import { needsResponsesApi } from "./model-traits.js";
import { PROVIDER_NAMES, type ProviderPreset, presetOf } from "./providers.js";

const KEY_HEADER = /^(authorization|(x-)?api-key)$/i;

function hasOwnKey({ api_key_env, api_key_file, headers }: JsonObject): boolean {
  if (api_key_env !== undefined || api_key_file !== undefined) return true;
  return Object.keys(objectOrEmpty(headers)).some((name) => KEY_HEADER.test(name));
}

function findMistake(
  entry: JsonObject,
  preset: ProviderPreset | undefined,
): [key: string, message: string] | undefined {
  if (entry.provider === undefined) {
    if (entry.backend === undefined) return ["backend", "is required, unless the model names a provider"];
    const meant = presetOf({ provider: entry.backend });
    if (!meant || meant.name === meant.backend) return undefined;
    return ["backend", `cannot be ${meant.name}; write provider: ${meant.name} in its place`];
  }
  if (!preset) return ["provider", `must be one of: ${PROVIDER_NAMES.join(", ")}`];
  if (entry.endpoint !== undefined) {
    // People write `provider: openai` for any server that speaks OpenAI's protocol.
    const host = presetOf({ endpoint: entry.endpoint })?.name ?? preset.name;
    if (host === preset.name || hasOwnKey(entry)) return undefined;
    return ["endpoint", `belongs to ${host}, which would get ${preset.keyVariable}; write provider: ${host}`];
  }
  // The other backend's default endpoint would get this provider's key.
  if ((entry.backend ?? preset.backend) !== preset.backend) {
    return ["backend", `must be ${preset.backend} for the provider ${preset.name}, or left out`];
  }
  return preset.endpoint ? undefined : ["endpoint", "is required, such as https://NAME.openai.azure.com"];
}

/** For an entry of the `openai` backend that states no protocol. */
function chooseProtocol(entry: JsonObject, preset: ProviderPreset | undefined): "chat" | "responses" | undefined {
  const implied = protocolOfEndpoint(entry.endpoint, preset);
  if (preset?.protocol !== "responses") return implied;
  // Chat was once every entry's default, so an entry without a provider leaves it only for a model that needs to.
  const isPreset = entry.provider !== undefined;
  const namesChatFields = !isPreset && (entry.extra_body || entry.drop_params || entry.token_param);
  const mustLeaveChat = !namesChatFields && needsResponsesApi(String(entry.base_model ?? entry.model_name));
  // Azure's portal shows a deployment's Chat URL whatever its model.
  if (mustLeaveChat && (!implied || preset.name === "azure")) return "responses";
  return implied ?? (isPreset ? "responses" : undefined);
}

/** Fills in what a model's entry, as it is written, leaves to its provider. */
export function applyProviderPreset(written: unknown, context: z.RefinementCtx): unknown {
  if (!isObject(written)) return written;
  const entry = { ...written };
  if (typeof entry.provider === "string") entry.provider = entry.provider.toLowerCase();
  const preset = presetOf(entry);
  const mistake = findMistake(entry, preset);
  if (mistake) context.addIssue({ code: "custom", path: [mistake[0]], message: mistake[1] });
  if (preset && entry.provider !== undefined) {
    entry.backend ??= isMessagesEndpoint(entry.endpoint) ? "anthropic" : preset.backend;
    entry.endpoint ??= preset.endpoint;
    if (!hasOwnKey(entry)) entry.api_key_env = preset.keyVariable;
  }
  if (entry.backend === "openai") entry.protocol ??= chooseProtocol(entry, preset);
  return entry;
}
