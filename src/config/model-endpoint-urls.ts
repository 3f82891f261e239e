import { type ProviderPreset, presetOf } from "./providers.js";

/** People often paste the URL of a route, where the endpoint is what comes before it. */
const PASTED_ROUTE = /\/(chat\/completions|responses|v1\/messages)$/;
/** An Azure resource, or a Foundry project in it, with nothing that says which of its APIs is meant. */
const AZURE_RESOURCE = /^(\/openai|\/api\/projects\/[^/]+)?$/;
const AZURE_CHAT_ONLY = /\/openai\/deployments\/[^/]+$|^\/models$/;
/** The one before it has Responses, but not the reasoning summaries that agents ask for. */
const FIRST_AZURE_VERSION_WITH_RESPONSES = "2025-04-01";

function splitPath({ pathname }: URL): { base: string; route: string | undefined } {
  const path = pathname.replace(/\/+$/, "");
  return { base: path.replace(PASTED_ROUTE, ""), route: PASTED_ROUTE.exec(path)?.[1] };
}

/** Azure's older API has dated versions. Its `/openai/v1` takes none of them. */
function datedVersion({ searchParams }: URL): string | undefined {
  return /^\d{4}-\d\d-\d\d/.exec(searchParams.get("api-version") ?? "")?.[0];
}

function isTooOldForResponses(url: URL): boolean {
  return (datedVersion(url) ?? FIRST_AZURE_VERSION_WITH_RESPONSES) < FIRST_AZURE_VERSION_WITH_RESPONSES;
}

/** Whether the URL is that of Anthropic's protocol, which some providers serve beside their own. */
export function isMessagesEndpoint(endpoint: unknown): boolean {
  if (typeof endpoint !== "string" || !URL.canParse(endpoint)) return false;
  const { base, route } = splitPath(new URL(endpoint));
  return route === "v1/messages" || /\/anthropic(\/v1)?$/.test(base);
}

/** The protocol that an OpenAI-style endpoint's URL implies, if any. */
export function protocolOfEndpoint(
  endpoint: unknown,
  preset: ProviderPreset | undefined,
): "chat" | "responses" | undefined {
  if (typeof endpoint !== "string" || !URL.canParse(endpoint)) return undefined;
  const url = new URL(endpoint);
  const { base, route } = splitPath(url);
  if (route) return route === "responses" ? "responses" : "chat";
  if (preset?.name !== "azure") return undefined;
  return isTooOldForResponses(url) || AZURE_CHAT_ONLY.test(base) ? "chat" : undefined;
}

/** Also takes from `url` a version that the route would refuse. */
function azureBase(url: URL, base: string, route: string, deployment: string): string {
  const refusesVersion = base === "/openai/v1" || (route === "/responses" && isTooOldForResponses(url));
  if (refusesVersion && datedVersion(url)) url.searchParams.delete("api-version");
  // Only Chat is served below a deployment. The other routes lie beside the deployments.
  const path = route === "/chat/completions" ? base : base.replace(/(?<=\/openai)\/deployments\/[^/]+$/, "");
  if (!AZURE_RESOURCE.test(path)) return path;
  if (!datedVersion(url)) return "/openai/v1";
  return route === "/chat/completions" ? `/openai/deployments/${encodeURIComponent(deployment)}` : "/openai";
}

interface EndpointConfig {
  backend: "anthropic" | "openai";
  provider?: string | undefined;
  endpoint: string;
  model_name: string;
}

/** The URL of a route such as `/responses` or `/models` on a remote model's server. It keeps the endpoint's query. */
export function routeUrl(model: EndpointConfig, route: string): string {
  const url = new URL(model.endpoint);
  const preset = presetOf(model);
  let { base } = splitPath(url);
  // By each vendor's custom, an OpenAI endpoint holds the version and an Anthropic one does not.
  if (model.backend === "anthropic") base = `${base.replace(/\/v1$/, "")}/v1`;
  else if (preset?.name === "azure") base = azureBase(url, base, route, model.model_name);
  else if (preset?.endpoint && preset.hosts.test(url.hostname)) {
    const usual = splitPath(new URL(preset.endpoint)).base;
    if (`${usual}/`.startsWith(`${base}/`)) base = usual;
  }
  url.pathname = base + route;
  url.hash = "";
  return url.href;
}
