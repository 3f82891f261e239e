import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import type { ServerContainerStatus } from "../../contract/internal/server-container-api.js";
import { listOllamaServers, type OllamaServer } from "../scheduler/pools-from-config.js";
import { type ModelServerDeps, statusCallTimeoutSignal } from "./polling-and-retries.js";

/** `asleep` is absent for one that does not say, because it is loading, has hung or has exited. */
export type ContainerStatusWithSleep = ServerContainerStatus & { asleep?: boolean | undefined };

interface RunningServers {
  /** The containers that own their GPUs. */
  owners: ContainerStatusWithSleep[];
  ollama: OllamaServer[];
  sleeping: ContainerStatusWithSleep[];
  /** Containers that do not say whether they sleep, and whose GPUs another server has. */
  lost: ContainerStatusWithSleep[];
}

async function isInUse({ gateway, scheduler }: ModelServerDeps, { id, model }: OllamaServer): Promise<boolean> {
  if (scheduler.modelsInUse(id).length > 0) return true;
  try {
    return (await gateway("ollama_loaded", { model }, statusCallTimeoutSignal())).loaded.some(({ ours }) => ours);
  } catch (error) {
    if (isDaemonOrEngineUnavailable(error)) throw error;
    // Anything that it has loaded is unloaded before another model server gets its GPUs.
    return false;
  }
}

/** The Ollama servers that are in use and whose GPUs are not `taken`. It adds their GPUs. */
async function findOllamaInUse(deps: ModelServerDeps, taken: Set<number>): Promise<OllamaServer[]> {
  const servers: OllamaServer[] = [];
  for (const server of listOllamaServers(deps.config)) {
    if (server.gpus.some((gpu) => taken.has(gpu)) || !(await isInUse(deps, server))) continue;
    for (const gpu of server.gpus) taken.add(gpu);
    servers.push(server);
  }
  return servers;
}

async function askWhetherAsleep(
  { gateway }: ModelServerDeps,
  status: ServerContainerStatus,
): Promise<ContainerStatusWithSleep> {
  if (!status.sleeps) return { ...status, asleep: false };
  if (status.state !== "running") return status;
  return { ...status, ...(await gateway("vllm_is_asleep", { model: status.model }, statusCallTimeoutSignal())) };
}

/** Works out who owns each GPU after a restart. The runs' slots must have been restored first. */
export async function findRunningServers(deps: ModelServerDeps): Promise<RunningServers> {
  const { backends } = await deps.launcher("list_backends", {}, statusCallTimeoutSignal());
  const found = await Promise.all(backends.map((status) => askWhetherAsleep(deps, status)));
  const owners = found.filter(({ asleep }) => asleep === false);
  const taken = new Set(owners.flatMap(({ gpus }) => gpus));
  const lost: ContainerStatusWithSleep[] = [];
  const claim = (container: ContainerStatusWithSleep): void => {
    const isFree = !container.gpus.some((gpu) => taken.has(gpu));
    (isFree ? owners : lost).push(container);
    if (isFree) for (const gpu of container.gpus) taken.add(gpu);
  };
  const silent = found.filter(({ asleep }) => asleep === undefined);
  const leased = silent.filter(({ model }) => deps.scheduler.load(model).used > 0);
  leased.forEach(claim);
  const ollama = await findOllamaInUse(deps, taken);
  silent.filter((container) => !leased.includes(container)).forEach(claim);
  return { owners, ollama, sleeping: found.filter(({ asleep }) => asleep), lost };
}
