import type { RemoteModel } from "../../config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import { MIB } from "../../util/units.js";
import { type Credentials, readCredentials } from "./credentials.js";
import { connectFailure, unreachable } from "./faults.js";
import { listedWindow } from "./listed-window.js";
import { examine, type GetModels } from "./model-check.js";
import type { Network } from "./network.js";
import { readText } from "./reply-body.js";
import { request } from "./undici.js";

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

function getter(name: string, model: RemoteModel, network: Network, { key, headers: own }: Credentials): GetModels {
  const anthropic = model.backend === "anthropic";
  const dispatcher = network.dispatcherFor(new URL(model.endpoint).hostname);
  const get = async (path: string, more = {}): ReturnType<GetModels> => {
    const url = `${model.endpoint}${anthropic ? "/v1" : ""}/models${path}`;
    const headers = { ...(anthropic && { "anthropic-version": "2023-06-01" }), ...own, ...more };
    try {
      const { statusCode, body } = await request(url, { headers, dispatcher, signal: AbortSignal.timeout(ANSWER_MS) });
      return { status: statusCode, text: await readText(body, MAX_LISTING_BYTES) };
    } catch (error) {
      const cause = connectFailure(error);
      return cause === undefined ? undefined : fail(unreachable(name, cause));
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
export async function remoteWindow(name: string, model: RemoteModel, network: Network): Promise<number | undefined> {
  const listing = await getter(name, model, network, readCredentials(name, model))("");
  return listedWindow(listing?.text, model.model_name);
}

/** Checks a remote model at no cost. A pass holds for a minute and one key; a failure is looked at anew. */
export function remoteCheck(name: string, model: RemoteModel, network: Network): () => Promise<void> {
  const { hostname } = new URL(model.endpoint);
  const contact = async (credentials: Credentials): Promise<void> => {
    const keyless = credentials.secrets.length === 0;
    const needsKey = `Model ${name} needs a key; give it api_key_env or api_key_file in the config.`;
    if (keyless && NEEDS_KEY.test(hostname)) fail(needsKey);
    const finding = await examine(getter(name, model, network, credentials), model.model_name, !AZURE.test(hostname));
    if (finding === "key_refused") {
      fail(keyless ? needsKey : `The server of model ${name} refused the key; check api_key_env or api_key_file.`);
    }
    if (finding === "unknown_model") {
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
