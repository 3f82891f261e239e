import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { type LauncherApi, launcherApi } from "../contract/internal/launcher-api.js";
import { createRpcServer, type Handlers } from "../rpc/server.js";
import { logCallersInvocation } from "../service/logging.js";
import type { Service, ServiceContext } from "../service/service.js";
import { messageOf } from "../util/errors.js";
import { MIB } from "../util/units.js";
import { Environments } from "./environments/environments.js";
import { DockerEngine } from "./executors/docker/engine/docker-engine.js";
import { HelperContainers } from "./executors/docker/helpers/helper-containers.js";
import { StepRunner } from "./executors/docker/helpers/step-runner.js";
import { imageTags } from "./executors/docker/images/built-in-images.js";
import { type ChosenImage, chooseImage } from "./executors/docker/images/choose-image.js";
import { removeUnusedImages } from "./executors/docker/images/remove-unused-images.js";
import { VllmContainers } from "./executors/docker/model-servers/vllm-containers.js";
import { PythonEnvs } from "./executors/docker/sandboxes/python-envs.js";
import { SandboxContainers } from "./executors/docker/sandboxes/sandbox-containers.js";
import { sandboxHandlers } from "./executors/docker/sandboxes/sandbox-planner.js";
import { ToolsVolume } from "./executors/docker/sandboxes/tools-volume.js";
import { Workspaces } from "./executors/docker/workspaces/workspaces.js";

const RECOVERY_RETRY_MS = 2000;
const RECOVERY_REPEAT_MS = 30_000;
/** Room for the most variables that a task may set, however they are escaped. */
const MAX_REQUEST_BYTES = 4 * MIB;

/**
 * Takes up what an earlier launcher left, as soon as the engine answers. It looks again and again, since the engine
 * may finish a dead launcher's call after the first look, and a removal may fail.
 */
async function recover(steps: () => Promise<unknown>, log: Logger, closed: AbortSignal): Promise<void> {
  for (let failures = 0; !closed.aborted; ) {
    try {
      await steps();
      failures = 0;
      await sleep(RECOVERY_REPEAT_MS, undefined, { ref: false });
    } catch (error) {
      if (failures++ === 0) log.warn({ reason: messageOf(error) }, "recovery postponed");
      await sleep(RECOVERY_RETRY_MS, undefined, { ref: false });
    }
  }
}

/** The one process that holds the Docker socket. It starts whether or not an engine answers. */
export async function createLauncher(context: ServiceContext): Promise<Service> {
  const { config, log } = context;
  const engine = new DockerEngine();
  const images = imageTags(config);
  const helpers = new HelperContainers(context, engine, images.helper);
  const workspaces = new Workspaces(context, helpers);
  const sandboxes = new SandboxContainers(context, engine);
  const backends = new VllmContainers(context, engine);
  const tools = new ToolsVolume(engine, config.data_dir);
  const imageFor = (name?: string): Promise<ChosenImage> =>
    chooseImage({ config, sandbox: images.sandbox, tools }, name);
  const steps = new StepRunner(helpers, log);
  const environments = new Environments(context, { engine, sandboxes, workspaces, steps, imageFor });
  const environmentOf = environments.environmentOf.bind(environments);
  const pythonEnvs = new PythonEnvs(config, steps);
  const handlers: Handlers<LauncherApi> = {
    ...sandboxHandlers(context, { pythonEnvs, engine, images, sandboxes, workspaces, tools, environmentOf, imageFor }),
    ...workspaces.handlers,
    ...backends.handlers,
    ...environments.handlers,
    // What was built since this process started may be for the version or the config that is to follow it.
    collect_images: async ({ before, dry_run }) => ({
      images: await removeUnusedImages(config, Math.min(before, performance.timeOrigin), dry_run),
    }),
    examine_engine: async (_request, ...call) => {
      const { runDiagnostics } = await import("./executors/docker/diagnostics/run-diagnostics.js");
      const checkAgent = async (agent: string): Promise<string | undefined> =>
        (await handlers.check_agent({ agent }, ...call)).version;
      return { findings: await runDiagnostics({ ...context, engine, images, checkAgent }) };
    },
    measure_growth: async (request, ...call) => {
      const { bytes } = await workspaces.handlers.measure_growth(request, ...call);
      return { bytes: bytes + (await environments.growthBytes(request.run)) };
    },
  };

  const closed = new AbortController();
  void recover(
    () =>
      sandboxes
        .adopt()
        .then(() => helpers.sweep())
        .then(() => environments.sweep()),
    log,
    closed.signal,
  );
  return {
    app: logCallersInvocation(createRpcServer(launcherApi, handlers, { log, maxBodyBytes: MAX_REQUEST_BYTES })),
    close: async (): Promise<void> => {
      closed.abort();
      sandboxes.close();
      backends.close();
      await helpers.close();
    },
  };
}
