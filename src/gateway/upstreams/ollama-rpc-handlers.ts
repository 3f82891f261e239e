import { ollamaServerUrl } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { GatewayApi } from "../../contract/internal/gateway-api.js";
import type { RpcHandlers } from "../../rpc/server.js";
import { OllamaUpstream } from "./ollama/upstream.js";
import type { UpstreamRegistry } from "./upstream-registry.js";

type OllamaApi = Pick<GatewayApi, "model_progress" | "ollama_loaded" | "ollama_unload">;

/** The calls with which the scheduler lists an Ollama server's loaded models and frees its GPUs. */
export function ollamaRpcHandlers(config: Config, upstreams: UpstreamRegistry): RpcHandlers<OllamaApi> {
  const ollamaUpstream = (name: string): OllamaUpstream => {
    const upstream = upstreams.get(name);
    if (upstream instanceof OllamaUpstream) return upstream;
    throw new AgentboxError("invalid_request", `Model ${name} is not an Ollama model.`);
  };
  const serverAddress = (name: string): string | undefined => {
    const model = upstreams.model(name);
    return model.backend === "ollama" ? ollamaServerUrl(model) : undefined;
  };
  const onSameServer = (name: string): OllamaUpstream[] =>
    Object.keys(config.models)
      .filter((other) => serverAddress(other) === serverAddress(name))
      .map(ollamaUpstream);

  const handlers: RpcHandlers<OllamaApi> = {
    model_progress: ({ model }) => {
      const upstream = upstreams.get(model);
      return { message: upstream instanceof OllamaUpstream ? upstream.progress : undefined };
    },
    ollama_loaded: async ({ model }) => {
      const loaded = (await ollamaUpstream(model).server.loaded()).map(({ name, window }) => {
        const named = onSameServer(model).filter((upstream) => upstream.isListedAs(name));
        const ours = named.find(({ contextWindow }) => contextWindow === window) ?? named[0];
        return { name, ours: ours !== undefined, model: ours?.name };
      });
      return { loaded };
    },
    ollama_unload: async ({ model, all, only }) => {
      const upstream = ollamaUpstream(model);
      const ours = only ? [upstream] : onSameServer(model);
      await Promise.all(ours.map((each) => each.stopPreparing()));
      await upstream.server.unload((name) => (all && !only) || ours.some((each) => each.isListedAs(name)));
      return {};
    },
  };
  return handlers;
}
