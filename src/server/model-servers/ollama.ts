import type { Config } from "../../config/schema.js";
import { engineOf, localModels } from "../scheduler/pools.js";

export interface OllamaServer {
  id: string;
  gpus: number[];
  /** One of its models, by which the gateway knows it. */
  model: string;
}

export function ollamaServers(config: Config): OllamaServer[] {
  const servers = new Map<string, OllamaServer>();
  for (const [name, model] of localModels(config)) {
    const id = engineOf(name, model);
    if (model.backend === "ollama" && !servers.has(id)) servers.set(id, { id, gpus: model.gpus, model: name });
  }
  return [...servers.values()];
}
