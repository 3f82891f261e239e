import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { Service, ServiceContext } from "../service/start-service.js";
import { errorMessage } from "../util/errors.js";
import { retry } from "../util/retry.js";
import { EnvironmentManager } from "./environments/environment-manager.js";
import type { ExecutorComponents } from "./executor-components.js";
import { HostRepositories } from "./repositories/host-repositories.js";
import { RemoteMirrors } from "./repositories/remote-mirrors.js";
import { createLauncherRpcServer } from "./rpc-handlers.js";

const RECOVERY_RETRY_MS = 2000;
const RECOVERY_REPEAT_MS = 30_000;

/**
 * Takes over what an earlier launcher left, as soon as the engine answers. It repeats until `signal` fires, because
 * the engine may finish a dead launcher's call after the first pass, and a removal may fail.
 */
async function recoverRegularly(recover: () => Promise<void>, log: Logger, signal: AbortSignal): Promise<never> {
  const wait = (ms: number): Promise<void> => sleep(ms, undefined, { ref: false, signal });
  const delayMs = (error: unknown, failures: number): number => {
    if (failures === 1) log.warn({ reason: errorMessage(error) }, "recovery postponed");
    return RECOVERY_RETRY_MS;
  };
  for (; ; await wait(RECOVERY_REPEAT_MS)) await retry(recover, { delayMs, wait, signal });
}

/** Only the executor that the config names is loaded. */
async function wireExecutor(context: ServiceContext): Promise<ExecutorComponents> {
  return context.config.executor === "kubernetes"
    ? (await import("./executors/kubernetes/assemble-kubernetes-executor.js")).assembleKubernetesExecutor(context)
    : (await import("./executors/docker/assemble-docker-executor.js")).assembleDockerExecutor(context);
}

/** The only process that has the Docker socket or the cluster's login. It starts whether or not either answers. */
export async function createLauncher(context: ServiceContext): Promise<Service> {
  const { executor, maintenance, steps, cache, recover, close } = await wireExecutor(context);
  const repositories = new HostRepositories(context, steps, cache);
  const environments = new EnvironmentManager(context, executor, repositories);
  const closed = new AbortController();
  // It rejects only when the launcher closes.
  recoverRegularly(() => recover(environments), context.log, closed.signal).catch(() => {});
  return {
    app: createLauncherRpcServer(context, {
      executor,
      maintenance,
      repositories,
      mirrors: repositories.mirrors,
      remotes: new RemoteMirrors(context.layout, steps, repositories.mirrors),
      environments,
      repositoryCache: cache,
    }),
    close: async (): Promise<void> => {
      closed.abort();
      await close();
    },
  };
}
