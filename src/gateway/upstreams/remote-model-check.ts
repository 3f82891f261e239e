import { request } from "undici";
import type { RemoteModel } from "../../config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import { isObject, parseObject } from "../../util/json.js";
import { MIB } from "../../util/units.js";
import type { ConnectionPools } from "./connection-pools.js";
import { type ModelCredentials, readCredentials } from "./credentials.js";
import { connectFailureReason, unreachableMessage } from "./errors.js";
import { listedContextWindow } from "./listed-context-window.js";
import { readBodyText } from "./reply-body.js";

interface Answer {
  status: number;
  text: string;
}

/** Gets a path below the server's `/models`. Undefined if it is too busy to answer. */
type GetModels = (path: string) => Promise<Answer | undefined>;

type ModelCheckProblem = "key_refused" | "unknown_model" | undefined;

/** Gemini answers a wrong key with 400. */
const WRONG_KEY =
  /(invalid|incorrect|valid|expired)[ _-]?(x-)?api[ _-]?key|api[ _-]?key[ _](is )?(not valid|invalid|expired)/i;
/** A restricted key may use a model without being allowed to list it. */
const MAY_NOT_LIST = /scope|permission/i;

function refusesKey({ status, text }: Answer): boolean {
  if (status === 401) return !MAY_NOT_LIST.test(text);
  return (status === 400 || status === 403) && WRONG_KEY.test(text);
}

/** Without a publisher's prefix, and without a tag, date or version at the end. */
function baseModelName(name: string): string {
  return name.toLowerCase().replace(/^.*\/|[:@-](latest|\d{8}|\d{4}-\d\d-\d\d)$/g, "");
}

/** Whether a 404 is about the model, and not about the route, whose path it may quote. */
function deniesModel({ status, text }: Answer): boolean {
  return status === 404 && /model/i.test(text.replace(/\/models\\?\/[^\s"']*/g, ""));
}

/**
 * Asks only for listings, which cost nothing. Many servers have none, or accept names that they do not list,
 * so only a plain denial counts; what is missed here comes out at the first request.
 */
async function findListingProblem(
  get: GetModels,
  modelName: string,
  listsDeployments: boolean,
): Promise<ModelCheckProblem> {
  const listing = await get("");
  if (listing && refusesKey(listing)) return "key_refused";
  const data = listing?.status === 200 && listsDeployments ? parseObject(listing.text)?.data : undefined;
  if (!Array.isArray(data)) return undefined;
  const models = data.filter(isObject);
  if (models.some(({ id }) => typeof id === "string" && baseModelName(id) === baseModelName(modelName)))
    return undefined;
  // vLLM cannot be asked for one model, but lists every name that it accepts.
  if (models.some(({ owned_by }) => owned_by === "vllm")) return "unknown_model";
  const single = await get(`/${encodeURIComponent(modelName)}`);
  return single && deniesModel(single) ? "unknown_model" : undefined;
}

const NEEDS_KEY = /^api\.(anthropic|openai)\.com$/;
/** Azure lists base models, while requests name deployments. */
const AZURE = /\.azure\.(com|us|cn)$/;
/** Longer than undici gives a connection, so that a dead host is told from a busy one. */
const ANSWER_MS = 12_000;
const REMEMBER_MS = 60_000;
const MAX_LISTING_BYTES = 8 * MIB;

function fail(sentence: string): never {
  throw new AgentboxError("backend_unavailable", sentence);
}

function modelsFetcher(
  name: string,
  model: RemoteModel,
  pools: ConnectionPools,
  { key, headers: own }: ModelCredentials,
): GetModels {
  const anthropic = model.backend === "anthropic";
  const dispatcher = pools.dispatcherFor(new URL(model.endpoint).hostname);
  const get = async (path: string, more = {}): ReturnType<GetModels> => {
    const url = `${model.endpoint}${anthropic ? "/v1" : ""}/models${path}`;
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

/** The window that the server's list of models gives, if any. */
export async function readRemoteContextWindow(
  name: string,
  model: RemoteModel,
  pools: ConnectionPools,
): Promise<number | undefined> {
  const listing = await modelsFetcher(name, model, pools, readCredentials(name, model))("");
  return listedContextWindow(listing?.text, model.model_name);
}

/** Checks a remote model at no cost. Success is cached for a minute per key, and failure is never cached. */
export function createRemoteModelCheck(name: string, model: RemoteModel, pools: ConnectionPools): () => Promise<void> {
  const { hostname } = new URL(model.endpoint);
  const contact = async (credentials: ModelCredentials): Promise<void> => {
    const keyless = credentials.secrets.length === 0;
    const needsKey = `Model ${name} needs a key; give it api_key_env or api_key_file in the config.`;
    if (keyless && NEEDS_KEY.test(hostname)) fail(needsKey);
    const problem = await findListingProblem(
      modelsFetcher(name, model, pools, credentials),
      model.model_name,
      !AZURE.test(hostname),
    );
    if (problem === "key_refused") {
      fail(keyless ? needsKey : `The server of model ${name} refused the key; check api_key_env or api_key_file.`);
    }
    if (problem === "unknown_model") {
      fail(`The server of model ${name} does not know the model ${model.model_name}; check model_name and endpoint.`);
    }
  };
  let last: { id: string; at: number; outcome: Promise<void> } | undefined;
  return async () => {
    const credentials = readCredentials(name, model);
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
