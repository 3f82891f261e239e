import { ollamaServerUrl } from "../../../config/models.js";
import type { Config } from "../../../config/schema.js";
import { AgentboxError } from "../../../contract/errors.js";
import type { GatewayApi } from "../../../contract/internal/gateway-api.js";
import type { Handlers } from "../../../rpc/server.js";
import type { Bridge } from "../index.js";
import { OllamaBackend } from "./backend.js";

type OllamaApi = Pick<GatewayApi, "model_progress" | "ollama_loaded" | "ollama_unload">;

/** The calls by which the scheduler learns what an Ollama server holds, and takes its GPUs back. */
export function ollamaHandlers(config: Config, bridge: Bridge): Handlers<OllamaApi> {
  const backendOf = (name: string): OllamaBackend => {
    const backend = bridge.backend(name);
    if (backend instanceof OllamaBackend) return backend;
    throw new AgentboxError("invalid_request", `Model ${name} is not an Ollama model.`);
  };
  const serverOf = (name: string): string | undefined => {
    const model = bridge.model(name);
    return model.backend === "ollama" ? ollamaServerUrl(model) : undefined;
  };
  const beside = (name: string): OllamaBackend[] =>
    Object.keys(config.models)
      .filter((other) => serverOf(other) === serverOf(name))
      .map(backendOf);

  const handlers: Handlers<OllamaApi> = {
    model_progress: ({ model }) => {
      const backend = bridge.backend(model);
      return { message: backend instanceof OllamaBackend ? backend.progress : undefined };
    },
    ollama_loaded: async ({ model }) => {
      const loaded = (await backendOf(model).server.loaded()).map(({ name, window }) => {
        const named = beside(model).filter((backend) => backend.isListedAs(name));
        const ours = named.find(({ contextWindow }) => contextWindow === window) ?? named[0];
        return { name, ours: ours !== undefined, model: ours?.name };
      });
      return { loaded };
    },
    ollama_unload: async ({ model, all, only }) => {
      const backend = backendOf(model);
      const ours = only ? [backend] : beside(model);
      await Promise.all(ours.map((each) => each.stopPreparing()));
      await backend.server.unload((name) => (all && !only) || ours.some((each) => each.isListedAs(name)));
      return {};
    },
  };
  return handlers;
}
