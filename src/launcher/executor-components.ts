import { join } from "node:path";
import type { ServiceContext } from "../service/start-service.js";
import type { EnvironmentManager } from "./environments/environment-manager.js";
import type { Executor, ExecutorMaintenance } from "./executor-interfaces.js";
import type { GitStepRunner } from "./repositories/git-operation-interfaces.js";
import { RepositoryCache } from "./repositories/pack-and-workspace-cache.js";

/** The parts of a launcher that depend on the config's `executor`. */
export interface ExecutorComponents {
  executor: Executor;
  maintenance: ExecutorMaintenance;
  steps: GitStepRunner;
  cache: RepositoryCache;
  /** Takes over or removes what an earlier launcher left. It is repeated, also after a failure. */
  recover(environments: EnvironmentManager): Promise<void>;
  close(): Promise<void> | void;
}

export function openRepositoryCache({ config, layout, log }: ServiceContext, steps: GitStepRunner): RepositoryCache {
  const dir = join(layout.privateDir("launcher"), "repositories");
  return new RepositoryCache(dir, config.limits.repository_cache, steps, log);
}
