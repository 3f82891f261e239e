import { gpusWanted } from "../../config/models.js";
import { isUnavailable } from "../../contract/errors.js";
import type { VllmContainerStatus } from "../../contract/internal/model-server-api.js";
import { listLocalModels, modelsOnServer } from "../scheduler/slot-pools.js";
import { listOllamaServers, type OllamaServer } from "./ollama-servers.js";
import { type ModelServerDeps, statusCallTimeout } from "./polling.js";

/** The model servers that kept running while this process restarted. */
export interface RunningModelServers {
  containers: VllmContainerStatus[];
  servers: OllamaServer[];
  hostGpus: number[];
}

/** The GPUs that a model with `gpu_count` chooses from. */
export async function readHostGpus({ config, launcher }: ModelServerDeps): Promise<number[]> {
  if (config.gpus) return config.gpus;
  if (!listLocalModels(config).some(([, model]) => "count" in gpusWanted(model))) return [];
  return (await launcher("read_gpus", {}, statusCallTimeout())).gpus.map(({ index }) => index);
}

async function isInUse({ config, gateway, scheduler }: ModelServerDeps, { id, model }: OllamaServer): Promise<boolean> {
  if (modelsOnServer(config, id).some(([name]) => scheduler.load(name).used > 0)) return true;
  try {
    return (await gateway("ollama_loaded", { model }, statusCallTimeout())).loaded.some(({ ours }) => ours);
  } catch (error) {
    if (isUnavailable(error)) throw error;
    // Anything that it has loaded is unloaded before another model server gets its GPUs.
    return false;
  }
}

export async function findRunningModelServers(deps: ModelServerDeps): Promise<RunningModelServers> {
  const { backends: containers } = await deps.launcher("list_backends", {}, statusCallTimeout());
  const taken = new Set(containers.flatMap(({ gpus }) => gpus));
  const servers: OllamaServer[] = [];
  for (const server of listOllamaServers(deps.config)) {
    if (server.gpus.some((gpu) => taken.has(gpu)) || !(await isInUse(deps, server))) continue;
    for (const gpu of server.gpus) taken.add(gpu);
    servers.push(server);
  }
  return { containers, servers, hostGpus: await readHostGpus(deps) };
}
