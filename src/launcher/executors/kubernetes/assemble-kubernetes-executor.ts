import type { ServiceContext } from "../../../service/start-service.js";
import { type ExecutorComponents, openRepositoryCache } from "../../executor-components.js";
import { connectCluster } from "./api/connect-cluster.js";
import { diagnoseCluster } from "./diagnostics.js";
import { GitContainerStepRunner } from "./git-steps.js";
import { createKubernetesExecutor } from "./kubernetes-executor.js";

/** It needs a login, but works whether or not the API server answers. */
export function assembleKubernetesExecutor(context: ServiceContext): ExecutorComponents {
  const cluster = connectCluster(context);
  const steps = new GitContainerStepRunner(context);
  const executor = createKubernetesExecutor(context, cluster, steps);
  return {
    executor,
    steps,
    cache: openRepositoryCache(context, steps),
    maintenance: {
      diagnose: () => diagnoseCluster({ config: context.config, cluster, executor, steps }),
      // Each node's kubelet removes its own.
      removeUnusedImages: async () => [],
    },
    // The executor takes its pods over as the watch shows them.
    recover: (environments) => environments.evict(),
    close: (): void => {
      executor.close();
      cluster.close();
    },
  };
}
