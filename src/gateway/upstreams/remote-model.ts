import { request } from "undici";
import { routeUrl } from "../../config/model-endpoint-urls.js";
import { nativeProtocols, type RemoteModel } from "../../config/models.js";
import { presetOf } from "../../config/providers.js";
import { AgentboxError } from "../../contract/errors.js";
import { isObject, parseObject } from "../../util/json.js";
import { MIB } from "../../util/units.js";
import { modelTraitsFromConfig } from "../protocols/fit-request-to-model.js";
import { type Credentials, readCredentials } from "./credentials.js";
import { connectFailureReason, connectionError, unreachableMessage } from "./errors.js";
import type { HttpPools } from "./http-pools.js";
import { listedContextWindow } from "./listed-context-window.js";
import { postToModel } from "./post-to-model.js";
import { classifyProviderError } from "./provider-errors.js";
import { MIN_SECRET_LENGTH, SecretMatcher } from "./redact-secrets.js";
import { readBodyText } from "./reply-body.js";
import type { Upstream, UpstreamReply } from "./upstream-interface.js";

interface Answer {
  status: number;
  text: string;
}

/** Gets a path below the server's `/models`. Undefined if it is too busy to answer. */
type GetModels = (path: string) => Promise<Answer | undefined>;

/** Gemini answers a wrong key with 400. */
const WRONG_KEY =
  /(invalid|incorrect|valid|expired)[ _-]?(x-)?api[ _-]?key|api[ _-]?key[ _](is )?(not valid|invalid|expired)/i;
/** A restricted key may use a model without being allowed to list it. */
const MAY_NOT_LIST = /scope|permission/i;

function refusesKey({ status, text }: Answer): boolean {
  if (status === 401) return !MAY_NOT_LIST.test(text);
  return (status === 400 || status === 403) && WRONG_KEY.test(text);
}

/** Without a publisher's prefix, and without a tag, date, version or OpenRouter's routing variant at the end. */
function baseModelName(name: string): string {
  return name.toLowerCase().replace(/^.*\/|[:@-](latest|\d{8}|\d{4}-\d\d-\d\d)$|:(nitro|floor|exacto|online)$/g, "");
}

/** Whether a 404 is about the model, and not about the route, whose path it may quote. */
function deniesModel({ status, text }: Answer): boolean {
  // A web site's page for a wrong address may have the word anywhere.
  if (/<html/i.test(text)) return false;
  return status === 404 && /model/i.test(text.replace(/\/models\\?\/[^\s"']*/g, ""));
}

/**
 * Asks only for listings, which cost nothing. Many servers have none, or accept names that they do not list,
 * so only a plain denial counts; what is missed here comes out at the first request.
 */
async function findDenial(get: GetModels, listing: Answer | undefined, modelName: string): Promise<Answer | undefined> {
  const data = listing?.status === 200 ? parseObject(listing.text)?.data : undefined;
  if (!Array.isArray(data)) return undefined;
  const models = data.filter(isObject);
  if (models.some(({ id }) => typeof id === "string" && baseModelName(id) === baseModelName(modelName)))
    return undefined;
  // vLLM cannot be asked for one model, but lists every name that it accepts.
  if (models.some(({ owned_by }) => owned_by === "vllm")) return listing;
  const single = await get(`/${encodeURIComponent(modelName)}`);
  return single && deniesModel(single) ? single : undefined;
}

/** Azure lists base models, while requests name deployments. */
const AZURE = /\.azure\.(com|us|cn)$/;
/** Longer than undici gives a connection, so that a dead host is told from a busy one. */
const ANSWER_MS = 12_000;
const REMEMBER_MS = 60_000;
const MAX_DETAIL_CHARS = 600;
const MAX_LISTING_BYTES = 8 * MIB;

function fail(sentence: string): never {
  throw new AgentboxError("backend_unavailable", sentence);
}

/** The check before a task failed on the server's own answer. */
export class ModelCheckRefusedError extends AgentboxError {
  /** The server's words, without keys. Untrusted. */
  readonly detail: string;

  constructor(sentence: string, { status, text }: Answer, { secrets }: Credentials) {
    super("backend_unavailable", sentence);
    const { message } = classifyProviderError({ status, headers: {} }, text, Date.now());
    this.detail = (secrets.length > 0 ? new SecretMatcher(secrets).redact(message) : message).slice(
      0,
      MAX_DETAIL_CHARS,
    );
  }
}

function modelsFetcher(name: string, model: RemoteModel, pools: HttpPools, credentials: Credentials): GetModels {
  const { key, headers: own } = credentials;
  const anthropic = model.backend === "anthropic";
  const dispatcher = pools.dispatcherFor(new URL(model.endpoint).hostname);
  const get = async (path: string, more = {}): ReturnType<GetModels> => {
    const url = routeUrl(model, `/models${path}`);
    const headers = { ...(anthropic && { "anthropic-version": "2023-06-01" }), ...own, ...more };
    try {
      const { statusCode, body } = await request(url, { headers, dispatcher, signal: AbortSignal.timeout(ANSWER_MS) });
      return { status: statusCode, text: await readBodyText(body, MAX_LISTING_BYTES) };
    } catch (error) {
      const cause = connectFailureReason(error);
      return cause === undefined ? undefined : fail(unreachableMessage(name, cause));
    }
  };
  return async (path) => {
    const answer = await get(path);
    if (!(anthropic && key && answer?.status === 401)) return answer;
    // A server that speaks both dialects may take the key for its listing in OpenAI's way alone.
    return get(path, { authorization: `Bearer ${key}` });
  };
}

/** Checks a remote model at no cost. Success is cached for a minute per key, and failure is never cached. */
function createRemoteModelCheck(name: string, model: RemoteModel, pools: HttpPools): () => Promise<void> {
  const { hostname } = new URL(model.endpoint);
  const provider = presetOf(model);
  const isAzure = provider?.name === "azure" || AZURE.test(hostname);
  const contact = async (credentials: Credentials): Promise<void> => {
    const keyless = credentials.secrets.length === 0;
    const needsKey = `Model ${name} needs a key; give it api_key_env or api_key_file in the config.`;
    if (keyless && presetOf({ endpoint: model.endpoint })) fail(needsKey);
    const get = modelsFetcher(name, model, pools, credentials);
    const listing = await get("");
    if (listing && refusesKey(listing)) {
      const refused = `The server of model ${name} refused the key; check api_key_env or api_key_file.`;
      throw new ModelCheckRefusedError(keyless ? needsKey : refused, listing, credentials);
    }
    const denial = isAzure ? undefined : await findDenial(get, listing, model.model_name);
    if (denial) {
      const unknown = `The server of model ${name} does not know the model ${model.model_name}; check model_name and endpoint.`;
      throw new ModelCheckRefusedError(unknown, denial, credentials);
    }
  };
  let last: { id: string; at: number; outcome: Promise<void> } | undefined;
  return async () => {
    const credentials = readCredentials(name, model, provider);
    const id = credentials.secrets.join("\n");
    if (last?.id !== id || Date.now() - last.at > REMEMBER_MS) {
      last = { id, at: Date.now(), outcome: contact(credentials) };
    }
    try {
      await last.outcome;
    } catch (error) {
      last = undefined;
      throw error;
    }
  };
}

const TRANSPORT_HEADERS = { "content-type": "application/json", "accept-encoding": "identity" };

function mergeHeaders(own: Record<string, string>, { headers }: Credentials): Record<string, string> {
  const betas = [own["anthropic-beta"], headers["anthropic-beta"]].filter(Boolean).join(",");
  const merged: Record<string, string> = {};
  return Object.assign(merged, own, headers, betas && { "anthropic-beta": betas }, TRANSPORT_HEADERS);
}

/** A model server reached over HTTP. Redirects are not followed, as they would carry the key away. */
export function createRemoteUpstream(name: string, model: RemoteModel, pools: HttpPools): Upstream {
  const { hostname } = new URL(model.endpoint);
  const anthropic = model.backend === "anthropic";
  const provider = presetOf(model);
  // OpenAI's newer models refuse `max_tokens`, while Ollama silently ignores its successor.
  const usualParam = provider?.quirks.tokenParam ?? "max_tokens";
  const urls = new Map<string, URL>();
  let last: { id: string; secrets: SecretMatcher } | undefined;
  const matcherFor = (values: string[]): SecretMatcher => {
    const id = values.join("\n");
    if (last?.id !== id) last = { id, secrets: new SecretMatcher(values) };
    return last.secrets;
  };
  return {
    name,
    protocols: nativeProtocols(model),
    upstreamModel: model.model_name,
    ...modelTraitsFromConfig(model),
    contextWindow: model.context_window,
    vision: model.vision ?? (provider?.quirks.textOnlyModels?.test(model.model_name) ? false : undefined),
    provider,
    tokenParam: (anthropic ? undefined : model.token_param) ?? usualParam,
    check: createRemoteModelCheck(name, model, pools),
    readWindow: async (): Promise<number | undefined> => {
      const listing = await modelsFetcher(name, model, pools, readCredentials(name, model, provider))("");
      return listedContextWindow(listing?.text, model.model_name);
    },
    send: async ({ protocol, body, headers: own, signal }): Promise<UpstreamReply> => {
      const credentials = readCredentials(name, model, provider);
      const { key } = credentials;
      const url = urls.get(protocol.path) ?? new URL(routeUrl(model, protocol.path.replace("/v1", "")));
      urls.set(protocol.path, url);
      const dispatcher = pools.dispatcherFor(hostname);
      try {
        const reply = await postToModel(dispatcher, { url, headers: mergeHeaders(own, credentials), body, signal });
        const { status } = reply;
        const hidden = credentials.secrets.filter(({ length }) => status !== 200 || length >= MIN_SECRET_LENGTH);
        const secrets = hidden.length > 0 ? matcherFor(hidden) : undefined;
        return { status, headers: reply.headers, body: reply.body, key, secrets };
      } catch (error) {
        throw connectionError(name, error, key);
      }
    },
  };
}
