import { isLocalModel, isRemoteModel, type ModelConfig, modelSchema, type RemoteModel } from "../../config/models.js";
import { type ProviderName, presetOf } from "../../config/providers.js";
import type { SuggestedModelSettings } from "../../contract/public/model-probe.js";
import { objectOrEmpty } from "../../util/json.js";
import type { FailedProbeRequest } from "./probe-sender.js";

// Servers share no codes for these faults, so their words are all there is to go by. A match only chooses what to
// try. A suggestion holds our own names and the server's numbers, and never the server's text.

const NO_SUCH_ROUTE = new Set<unknown>([404, 405, 501]);
/** Some servers answer a request that they cannot parse with a 500. */
const BAD_REQUEST = new Set<unknown>([200, 400, 404, 405, 413, 415, 422, 500, 501]);
const WANTS_RESPONSES = /\/responses|responses (api|endpoint)|not a chat model/i;
const WANTS_CHAT = /chat\/completions|chat completions/i;
const OUTPUT_LIMIT = /max_?(completion_|output_|new_)?tokens|(output|completion) tokens/i;
const IMAGES = /image|vision|multi-?modal/i;
const WINDOW = /context (?:length|window|size)\D{1,20}(\d{3,8})/i;
const SMALLEST_LIKELY_LIMIT = 1024;

/** Makers whose quirks a server that passes their model on is likely to have too. */
const MAKERS: [RegExp, ProviderName][] = [
  [/(mi|dev|code|magi|mini)stral/i, "mistral"],
  [/deepseek/i, "deepseek"],
  [/gemini/i, "gemini"],
  [/grok/i, "xai"],
];

function otherRoutes(model: RemoteModel, { status, text }: FailedProbeRequest): SuggestedModelSettings[] {
  if (model.backend !== "openai") return [];
  const protocol = model.protocol === "chat" ? "responses" : "chat";
  if ((protocol === "chat" ? WANTS_CHAT : WANTS_RESPONSES).test(text) && !NO_SUCH_ROUTE.has(status))
    return [{ protocol }];
  if (!NO_SUCH_ROUTE.has(status)) return [];
  // Only the path changes, so the key goes to no other server. A query or a login might hold a secret.
  const { origin, pathname, href } = new URL(model.endpoint);
  const lacksVersion = href === origin + pathname && !/\/v\d/.test(pathname) && !presetOf(model);
  return [...(lacksVersion ? [{ endpoint: `${model.endpoint}/v1` }] : []), { protocol }];
}

function otherTokenParam(
  model: RemoteModel,
  { text, body, ignoredLimit }: FailedProbeRequest,
): SuggestedModelSettings[] {
  if (model.backend !== "openai" || model.protocol !== "chat") return [];
  const [sent, other] =
    "max_tokens" in body
      ? (["max_tokens", "max_completion_tokens"] as const)
      : (["max_completion_tokens", "max_tokens"] as const);
  return ignoredLimit || text.includes(sent) ? [{ token_param: other }] : [];
}

function smallerLimits(model: ModelConfig, { error, text, outputLimit }: FailedProbeRequest): SuggestedModelSettings[] {
  const window = Number(WINDOW.exec(text)?.[1]);
  // A local model's window is set when it is loaded.
  if (window < (model.context_window ?? Number.POSITIVE_INFINITY) && isRemoteModel(model)) {
    return [{ context_window: window }];
  }
  if (error.reason === "overflow" || !OUTPUT_LIMIT.test(text)) return [];
  const numbers = [...text.matchAll(/(?<![\w.-])\d[\d,]*\b/g)].map(([digits]) => Number(digits.replaceAll(",", "")));
  const most = Math.max(...numbers.filter((number) => number < outputLimit));
  if (most < SMALLEST_LIKELY_LIMIT) return [];
  // A range may be written with its end left out, as in [1, 8193).
  return [{ max_output_tokens: (most - 1) % 1024 === 0 ? most - 1 : most }];
}

/** The config refuses to drop what the gateway sets itself. */
function isDroppable(path: string): boolean {
  return modelSchema.safeParse({ backend: "anthropic", model_name: "any", drop_params: [path] }).success;
}

/** The fields of our request that the error names, the most specific first. */
function namedFields(model: RemoteModel, { text, body }: FailedProbeRequest): SuggestedModelSettings[] {
  const words = new Set(text.split(/\W+/));
  const named = Object.keys(body).filter((field) => words.has(field));
  const inner = named.flatMap((field) =>
    Object.keys(objectOrEmpty(body[field])).flatMap((key) => (words.has(key) ? `${field}.${key}` : [])),
  );
  const paths = [...inner, ...named].filter(isDroppable);
  // In an entry that names no provider, drop_params would change the default protocol to Chat.
  const keepsProtocol =
    model.backend === "openai" && model.protocol === "responses" && !model.provider && presetOf(model);
  return paths.map((path) => ({
    ...(keepsProtocol && { protocol: model.protocol }),
    drop_params: [...(model.drop_params ?? []), path],
  }));
}

function makersPreset(model: RemoteModel): SuggestedModelSettings[] {
  // Naming a provider would also name a key's variable for an entry that has none.
  const hasKey = model.api_key_env ?? model.api_key_file;
  if (presetOf(model) || !hasKey || model.backend !== "openai" || model.protocol !== "chat") return [];
  return MAKERS.flatMap(([names, provider]) => (names.test(model.model_name) ? [{ provider }] : []));
}

/** The changes to a model's entry that may get a refused request accepted, the likeliest first. */
export function suggestModelChanges(
  model: ModelConfig,
  refusal: FailedProbeRequest,
  sentImage: boolean,
): SuggestedModelSettings[] {
  if (!BAD_REQUEST.has(refusal.status) || model.backend === "script") return [];
  const namesImages = sentImage && IMAGES.test(refusal.text);
  const textOnly = [{ vision: false }];
  if (isLocalModel(model)) return [...smallerLimits(model, refusal), ...(namesImages ? textOnly : [])];
  const isPlainRefusal = refusal.status === 400 || refusal.status === 422;
  return [
    ...(namesImages ? textOnly : []),
    ...otherRoutes(model, refusal),
    ...smallerLimits(model, refusal),
    ...otherTokenParam(model, refusal),
    // A preset knows more of a server than the one field that it has named so far.
    ...(isPlainRefusal ? makersPreset(model) : []),
    ...namedFields(model, refusal),
    ...(isPlainRefusal && sentImage && !namesImages ? textOnly : []),
  ];
}
