import { stringify } from "yaml";
import type { EnvVariables } from "../../config/locate.js";
import { PROVIDER_NAMES, PROVIDERS, type ProviderName, presetOf } from "../../config/providers.js";
import { PRICES_DATE, SUGGESTED_MODELS, type SuggestedModel } from "./suggested-models.js";

export interface ProposedModel extends SuggestedModel {
  provider: ProviderName;
  keyVariable: string;
  endpoint?: { url: string; variable: string } | undefined;
  /** The Azure deployment that the environment names. */
  deployment?: string | undefined;
}

export interface ModelProposal {
  /** The first is the default. */
  models: ProposedModel[];
  /** A sentence for each key or address that gave no model. */
  notes: string[];
}

/** The variables from which the providers' own SDKs take their address. */
const ENDPOINT_VARIABLES: Partial<Record<ProviderName, string[]>> = {
  anthropic: ["ANTHROPIC_BASE_URL"],
  openai: ["OPENAI_BASE_URL", "OPENAI_API_BASE"],
  azure: ["AZURE_OPENAI_ENDPOINT"],
};
const DEPLOYMENT_VARIABLES = ["AZURE_OPENAI_DEPLOYMENT", "AZURE_OPENAI_DEPLOYMENT_NAME"];

const readVariable = (env: EnvVariables, name = ""): string => env[name]?.trim() ?? "";
const firstSet = (env: EnvVariables, names: string[] = []): string | undefined =>
  names.find((name) => readVariable(env, name));

/** Why an address cannot go in the config. It never quotes the address, which may hold a password. */
function addressProblem(address: string): string | undefined {
  if (!/^https?:\/\/\S+$/i.test(address) || !URL.canParse(address)) return "is not an http or https URL";
  const { username, password, searchParams } = new URL(address);
  const mayHoldSecret = username || password || [...searchParams.keys()].some((name) => name !== "api-version");
  return mayHoldSecret ? "has a login or a query, which may be a secret" : undefined;
}

function endpointUrl(address: string, provider: ProviderName): string {
  const url = new URL(address);
  const path = url.pathname.replace(/\/+$/, "");
  // The gateway knows where the presets and Anthropic's protocol have their version. Other servers have it at /v1.
  const lacksVersion = path === "" && provider === "openai" && !presetOf({ endpoint: address });
  return `${url.origin}${lacksVersion ? "/v1" : path}${url.search}`;
}

/** The model for a provider's key, a sentence that says why there is none, or nothing. */
function proposeModel(owner: ProviderName, env: EnvVariables): ProposedModel | string | undefined {
  const { keyVariable, endpoint: usual } = PROVIDERS[owner];
  const variable = firstSet(env, ENDPOINT_VARIABLES[owner]);
  const none = (reason: string): string => `No model was added for ${keyVariable}, because ${reason}.`;
  if (!readVariable(env, keyVariable))
    return variable && `${variable} was not used, because ${keyVariable} is not set.`;
  if (!variable) {
    if (!usual) return none(`${ENDPOINT_VARIABLES[owner]?.[0]} is not set`);
    return { ...SUGGESTED_MODELS[owner], provider: owner, keyVariable };
  }
  const address = readVariable(env, variable);
  const problem = addressProblem(address);
  // The provider's own address is no substitute: the key and the code were meant for another server.
  if (problem) return none(`${variable} ${problem}`);
  // People reach other providers through OpenAI's two variables.
  const host = presetOf({ endpoint: address })?.name;
  const provider = owner === "openai" && host ? host : owner;
  const url = endpointUrl(address, provider);
  const named = /\/deployments\/([\w.-]+)/.exec(url)?.[1] ?? readVariable(env, firstSet(env, DEPLOYMENT_VARIABLES));
  const deployment = (provider === "azure" && named) || undefined;
  return { ...SUGGESTED_MODELS[provider], provider, keyVariable, endpoint: { url, variable }, deployment };
}

/** A model for each provider's key in the environment. No provider is contacted. */
export function proposeModels(env: EnvVariables): ModelProposal {
  const found = PROVIDER_NAMES.map((provider) => proposeModel(provider, env));
  const models = found.filter((each) => typeof each === "object");
  return {
    models: models.map((model, at) =>
      models.findIndex(({ name }) => name === model.name) < at ? { ...model, name: `${model.name}-2` } : model,
    ),
    notes: found.filter((each) => typeof each === "string"),
  };
}

/** The provider, or the host that stands in for it. */
export function providerTitleOrHost({ endpoint, providerTitle }: ProposedModel): string {
  return endpoint ? new URL(endpoint.url).host : providerTitle;
}

const scalar = (text: string): string => (/^\w[\w./-]*$/.test(text) ? stringify(text).trim() : JSON.stringify(text));

/** The lines of a model's entry. */
export function renderModelEntry(model: ProposedModel): string[] {
  const { name, provider, modelName, deployment, endpoint, keyVariable, contextWindow, price } = model;
  const served = deployment ?? modelName;
  const isUnknownServer = provider === "openai" && endpoint && !presetOf({ endpoint: endpoint.url });
  const nameNote =
    provider === "azure"
      ? " # your deployment's name; if that is not its model's, add base_model"
      : endpoint && " # check that your server has this model";
  const fields = [
    `provider: ${provider}`,
    endpoint && `endpoint: ${scalar(endpoint.url)} # from ${endpoint.variable}`,
    isUnknownServer && "# Add `protocol: chat` if your server has only Chat Completions.",
    `model_name: ${scalar(served)}${nameNote ?? ""}`,
    `api_key_env: ${keyVariable} # in the gateway's environment; or api_key_file: /path/to/key`,
    served === modelName && `context_window: ${contextWindow}`,
    `# Check this price against your own. It is the list price of ${modelName} in ${PRICES_DATE}.`,
    `price: ${stringify(price, { collectionStyle: "flow", lineWidth: 0 }).trim()}`,
    `description: ${scalar(`${served}. Remote, so the code that an agent reads goes to ${providerTitleOrHost(model)}.`)}`,
  ];
  return [`${name}:`, ...fields.flatMap((field) => (field ? `  ${field}` : []))];
}
