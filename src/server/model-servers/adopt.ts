import { gpusWanted } from "../../config/models.js";
import type { BackendStatus } from "../../contract/internal/model-server-api.js";
import { isAway } from "../lifecycle/drive.js";
import { localModels, modelsOn } from "../scheduler/pools.js";
import { type BackendIo, briefly } from "./io.js";
import { type OllamaServer, ollamaServers } from "./ollama.js";

/** What the last server left behind. */
export interface Survivors {
  containers: BackendStatus[];
  servers: OllamaServer[];
  hostGpus: number[];
}

/** The GPUs that a model with `gpu_count` chooses from. */
export async function readHostGpus({ config, launcher }: BackendIo): Promise<number[]> {
  if (config.gpus) return config.gpus;
  if (!localModels(config).some(([, model]) => "count" in gpusWanted(model))) return [];
  return (await launcher("read_gpus", {}, briefly())).gpus.map(({ index }) => index);
}

async function isInUse({ config, gateway, scheduler }: BackendIo, { id, model }: OllamaServer): Promise<boolean> {
  if (modelsOn(config, id).some(([name]) => scheduler.load(name).used > 0)) return true;
  try {
    return (await gateway("ollama_loaded", { model }, briefly())).loaded.some(({ ours }) => ours);
  } catch (error) {
    if (isAway(error)) throw error;
    // Whatever it holds is dealt with before another engine gets its GPUs.
    return false;
  }
}

export async function findSurvivors(io: BackendIo): Promise<Survivors> {
  const { backends: containers } = await io.launcher("list_backends", {}, briefly());
  const taken = new Set(containers.flatMap(({ gpus }) => gpus));
  const servers: OllamaServer[] = [];
  for (const server of ollamaServers(io.config)) {
    if (server.gpus.some((gpu) => taken.has(gpu)) || !(await isInUse(io, server))) continue;
    for (const gpu of server.gpus) taken.add(gpu);
    servers.push(server);
  }
  return { containers, servers, hostGpus: await readHostGpus(io) };
}
