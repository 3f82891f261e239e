import type { ServiceContext } from "../../../service/start-service.js";
import type { Executor, HostOnlyOperations, ModelServerControl } from "../../executor-interfaces.js";
import type { RepositoryCache } from "../../repositories/pack-and-workspace-cache.js";
import { roleLabels } from "../sandbox/container-names.js";
import type { HelperStepRunner } from "./helpers/step-runner.js";
import { syncDataDir } from "./helpers/sync-data-dir.js";
import { AntigravityBinary, VERSION_CHECK_RUN_ID } from "./sandboxes/antigravity-binary.js";
import { findPythonEnv } from "./sandboxes/mount-host-python-env.js";
import { planRunContainers } from "./sandboxes/plan-run-containers.js";
import { SandboxContainers } from "./sandboxes/sandbox-containers.js";
import { type EngineAndImages, SandboxImageResolver } from "./sandboxes/sandbox-image-resolver.js";
import { EnvironmentFolders } from "./workspaces/environment-folders.js";
import { WorkspaceManager } from "./workspaces/workspace-manager.js";

interface Parts extends EngineAndImages {
  steps: HelperStepRunner;
  cache: RepositoryCache;
  localModels: ModelServerControl;
}

interface DockerExecutor extends Executor {
  /** Watches the deadlines of the sandboxes that an earlier launcher started. */
  adoptSandboxes(): Promise<void>;
  /** Removes the environments of format 1, and overlay volumes that outlived their container. */
  removeLeftovers(options: { keepFormat1Environments: boolean }): Promise<void>;
  /** Leaves the sandboxes running, under their own deadlines. */
  close(): void;
}

/** Runs each sandbox as a container on this host. Workspaces and environments are folders under `data_dir`. */
export function createDockerExecutor(context: ServiceContext, parts: Parts): DockerExecutor {
  const { config, layout } = context;
  const { engine, steps, cache, localModels } = parts;
  const environments = new EnvironmentFolders(layout, steps);
  const workspaces = new WorkspaceManager(context, steps, cache, environments);
  const sandboxes = new SandboxContainers(context, engine);
  const images = new SandboxImageResolver(config, parts, new AntigravityBinary(context, sandboxes));
  const planning = { config, images, workspaces, environments, steps };
  const hostPaths: HostOnlyOperations = {
    keepWorkspace: (ref) => workspaces.keep(ref),
    locateWorkspace: async (ref) => workspaces.locate(ref),
    inspectKeptWorkspace: (ref, since) => workspaces.inspectKept(ref, since),
    checkPythonEnv: async (user, path) => void (await findPythonEnv(config, steps, user, path)),
  };
  const executor: DockerExecutor = {
    capabilities: { hostPaths, localModels },
    prepare: (ref, checkout) => workspaces.prepare(ref, checkout),
    start: (run, getSpec) => sandboxes.start(run, () => planRunContainers(planning, run, getSpec())),
    wait: async (run, signal) => {
      const end = await sandboxes.wait(run, signal);
      // Once the end is stored, the workspace counts as the agent's finished work.
      await syncDataDir(context);
      return end;
    },
    stop: (run, options) => sandboxes.stop(run, options?.skipGrace),
    removeSandbox: (run) => sandboxes.remove(run),
    collect: (ref, options) => workspaces.collect(ref, options),
    measure: async (ref) => ({ bytes: (await workspaces.measure(ref)) + (await environments.measureChanges(ref.run)) }),
    remove: (ref) => workspaces.remove(ref),
    removeConversation: (conversation) => workspaces.removeAll(conversation),
    list: async () => (await sandboxes.listRuns()).filter((run) => run !== VERSION_CHECK_RUN_ID),
    saveEnvironment: async (ref, project) => {
      if (project) workspaces.moveIntoEnvironment(ref);
      return environments.save(ref.run, project);
    },
    removeEnvironmentChanges: (run) => environments.removeChanges(run),
    removeEnvironment: (id) => environments.remove(id),
    listEnvironments: async () => environments.list(),
    checkAgent: (agent) => images.checkAgent(agent),
    imageId: async (name) => (await images.forProject(name)).image,
    adoptSandboxes: () => sandboxes.adopt(),
    removeLeftovers: async ({ keepFormat1Environments }) => {
      if (!keepFormat1Environments) await environments.removeFormat1();
      for (const volume of await engine.listVolumes(roleLabels(layout.dataDir, "overlay"))) {
        await engine.removeVolume(volume);
      }
    },
    close: () => sandboxes.close(),
  };
  return executor;
}
