import { type Dispatcher, request } from "undici";
import { type ModelConfig, protocolsOf } from "../../contract/config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import type { Backend, UpstreamReply } from "./backend.js";
import { connectionFault } from "./faults.js";
import { readKey } from "./keys.js";

type RemoteModel = Extract<ModelConfig, { backend: "anthropic" | "openai" }>;

const NEEDS_KEY = /^api\.(anthropic|openai)\.com$/;
/** OpenAI's newer models refuse `max_tokens`, while Ollama silently ignores its successor. */
const OPENAI_HOSTED = /(^|\.)(api\.openai\.com|openai\.azure\.com)$/;

/** A model server reached over HTTP. Redirects are not followed, as they would carry the key away. */
export function remoteBackend(name: string, model: RemoteModel, dispatcher: Dispatcher): Backend {
  const { hostname } = new URL(model.endpoint);
  const anthropic = model.backend === "anthropic";
  return {
    name,
    protocols: protocolsOf(model),
    upstreamModel: model.model_name,
    contextWindow: model.context_window,
    tokenParam: OPENAI_HOSTED.test(hostname) ? "max_completion_tokens" : "max_tokens",
    check: (): void => {
      if (readKey(name, model) || !NEEDS_KEY.test(hostname)) return;
      const sentence = `Model ${name} needs a key; give it api_key_env or api_key_file in the config.`;
      throw new AgentboxError("backend_unavailable", sentence);
    },
    send: async ({ protocol, body, headers: own, signal }): Promise<UpstreamReply> => {
      const key = readKey(name, model);
      // By each vendor's custom, an OpenAI endpoint holds the version and an Anthropic one does not.
      const url = model.endpoint + (anthropic ? protocol.path : protocol.path.replace("/v1", ""));
      const headers = {
        ...own,
        "content-type": "application/json",
        "accept-encoding": "identity",
        ...(key && (anthropic ? { "x-api-key": key } : { authorization: `Bearer ${key}` })),
      };
      try {
        const reply = await request(url, { method: "POST", headers, body, signal, dispatcher });
        return { status: reply.statusCode, headers: reply.headers, body: reply.body, key };
      } catch (error) {
        throw connectionFault(name, error, key);
      }
    },
  };
}
