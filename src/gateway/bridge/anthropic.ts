import { type Dispatcher, request } from "undici";
import type { ModelConfig } from "../../contract/config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import { messages } from "../protocols/messages/index.js";
import type { Backend, UpstreamReply } from "./backend.js";
import { connectionFault } from "./faults.js";
import { readKey } from "./keys.js";

type AnthropicModel = Extract<ModelConfig, { backend: "anthropic" }>;

/** A server that speaks Anthropic Messages over HTTP. Redirects are not followed, as they would carry the key away. */
export function anthropicBackend(name: string, model: AnthropicModel, dispatcher: Dispatcher): Backend {
  const url = new URL(model.endpoint + messages.path);
  return {
    name,
    upstreamModel: model.model_name,
    contextWindow: model.context_window,
    check: (): void => {
      if (readKey(name, model) || url.hostname !== "api.anthropic.com") return;
      const sentence = `Model ${name} needs a key; give it api_key_env or api_key_file in the config.`;
      throw new AgentboxError("backend_unavailable", sentence);
    },
    send: async ({ body, headers: own, signal }): Promise<UpstreamReply> => {
      const key = readKey(name, model);
      const headers = {
        ...own,
        "content-type": "application/json",
        "accept-encoding": "identity",
        ...(key && { "x-api-key": key }),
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
