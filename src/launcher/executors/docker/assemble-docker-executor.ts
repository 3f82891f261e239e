import type { ServiceContext } from "../../../service/start-service.js";
import { type ExecutorComponents, openRepositoryCache } from "../../executor-components.js";
import { diagnoseDockerHost } from "./diagnostics/diagnose-docker-host.js";
import { createDockerExecutor } from "./docker-executor.js";
import { DockerEngine } from "./engine/docker-engine.js";
import { ImageClient } from "./engine/image-client.js";
import { HelperContainers } from "./helpers/helper-containers.js";
import { HelperStepRunner } from "./helpers/step-runner.js";
import { requiredImageTags } from "./images/built-in-images.js";
import { removeUnusedImages } from "./images/remove-unused-images.js";
import { ServerContainers } from "./model-servers/server-containers.js";

/** It works whether or not an engine answers. */
export function assembleDockerExecutor(context: ServiceContext): ExecutorComponents {
  const { config, log } = context;
  const engine = new DockerEngine();
  const docker = { engine, imageClient: new ImageClient(), images: requiredImageTags(config) };
  const helpers = new HelperContainers(context, engine, docker.images.helper);
  const steps = new HelperStepRunner(helpers, log);
  const cache = openRepositoryCache(context, steps);
  const localModels = new ServerContainers(context, engine);
  const executor = createDockerExecutor(context, { ...docker, steps, cache, localModels });
  return {
    executor,
    steps,
    cache,
    maintenance: {
      diagnose: () => diagnoseDockerHost({ config, log, ...docker, checkAgent: (agent) => executor.checkAgent(agent) }),
      removeUnusedImages: (builtBefore, dryRun) => removeUnusedImages(config, docker.imageClient, builtBefore, dryRun),
    },
    recover: async (environments): Promise<void> => {
      await executor.adoptSandboxes();
      await helpers.removeLeftovers();
      await environments.evict();
      await executor.removeLeftovers({ keepFormat1Environments: environments.isFormat1InUse() });
    },
    close: async (): Promise<void> => {
      executor.close();
      localModels.close();
      await helpers.close();
    },
  };
}
