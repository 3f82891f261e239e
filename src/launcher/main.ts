import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { type LauncherApi, launcherApi } from "../contract/internal/launcher-api.js";
import { createRpcServer, type Handlers } from "../rpc/server.js";
import { logCallersInvocation } from "../service/logging.js";
import type { Service, ServiceContext } from "../service/service.js";
import { messageOf } from "../util/errors.js";
import { MIB } from "../util/units.js";
import { Backends } from "./backends/backends.js";
import { DockerEngine } from "./docker/docker-engine.js";
import { Environments } from "./environments/environments.js";
import { Helpers } from "./helpers.js";
import { imageTags } from "./images/catalogue.js";
import { type ChosenImage, chooseImage } from "./images/choose.js";
import { collectImages } from "./images/collect.js";
import { PythonEnvs } from "./images/python-env.js";
import { sandboxHandlers } from "./sandboxes/handlers.js";
import { Sandboxes } from "./sandboxes/sandboxes.js";
import { ToolsVolume } from "./sandboxes/tools-volume.js";
import { Workspaces } from "./workspaces/index.js";
import { StepRunner } from "./workspaces/steps.js";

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
  const helpers = new Helpers(context, engine, images.helper);
  const workspaces = new Workspaces(context, helpers);
  const sandboxes = new Sandboxes(context, engine);
  const backends = new Backends(context, engine);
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
      images: await collectImages(config, Math.min(before, performance.timeOrigin), dry_run),
    }),
    examine_engine: async (_request, ...call) => {
      const { examineEngine } = await import("./examine/index.js");
      const checkAgent = async (agent: string): Promise<string | undefined> =>
        (await handlers.check_agent({ agent }, ...call)).version;
      return { findings: await examineEngine({ ...context, engine, images, checkAgent }) };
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
