import type { Config } from "../../config/schema.js";
import { listLocalModels, modelServerId } from "../scheduler/slot-pools.js";

export interface OllamaServer {
  id: string;
  gpus: number[];
  /** One of its models, since the gateway's calls name a model and not a server. */
  model: string;
}

export function listOllamaServers(config: Config): OllamaServer[] {
  const servers = new Map<string, OllamaServer>();
  for (const [name, model] of listLocalModels(config)) {
    const id = modelServerId(name, model);
    if (model.backend === "ollama" && !servers.has(id)) servers.set(id, { id, gpus: model.gpus, model: name });
  }
  return [...servers.values()];
}
