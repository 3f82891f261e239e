import { join } from "node:path";
import { gatewayApi } from "../contract/internal/gateway-api.js";
import { launcherApi } from "../contract/internal/launcher-api.js";
import { createRpcClient } from "../rpc/client.js";
import { accessModes } from "../service/access-modes.js";
import type { Service, ServiceContext } from "../service/service.js";
import { ensureDir } from "../util/files.js";
import { KeyedMutex } from "../util/keyed-mutex.js";
import { serveApi } from "./api/app.js";
import type { ServerContext } from "./context.js";
import { TaskLifecycle } from "./lifecycle/lifecycle.js";
import { DelegationLogWriter } from "./log/delegation-log-writer.js";
import { isDraining } from "./maintenance/drain.js";
import { collectGarbagePeriodically } from "./maintenance/gc.js";
import { ModelLoader } from "./model-servers/model-loader.js";
import { SharedSetups } from "./projects/shared-setups.js";
import { systemClock } from "./scheduler/clock.js";
import { FairSemaphore } from "./scheduler/fair-semaphore.js";
import { GpuHistoryRecorder } from "./scheduler/gpu-recorder.js";
import { Scheduler } from "./scheduler/scheduler.js";
import { fairShareWeight } from "./scheduler/slot-pools.js";
import { Store } from "./store/store.js";
import { TaskEvents } from "./task-events.js";

/** A long queue must not start a container for each of its tasks at once. */
const COPIES_AT_ONCE = 4;

/** The server: the public API, the lifecycle and the log. It holds no Docker socket, key or repository. */
export async function createServer(service: ServiceContext): Promise<Service> {
  const { config, layout, log } = service;
  ensureDir(layout.logsDir, accessModes(config).logsDir);
  const store = new Store(join(layout.privateDir("server"), "state.db"));
  const parts = {
    ...service,
    launcher: createRpcClient(launcherApi, "launcher", layout.controlSocket("launcher")),
    gateway: createRpcClient(gatewayApi, "gateway", layout.controlSocket("gateway")),
    scheduler: new Scheduler(config),
  };
  const context: ServerContext = {
    ...parts,
    store,
    modelLoader: new ModelLoader({ ...parts, clock: systemClock }),
    gpuRecorder: new GpuHistoryRecorder({ ...parts, store, clock: systemClock }),
    events: new TaskEvents(),
    setups: new SharedSetups(new FairSemaphore(config.limits.max_checks, (user) => fairShareWeight(config, user))),
    copySlots: new FairSemaphore(COPIES_AT_ONCE, (user) => fairShareWeight(config, user)),
    delegationLog: new DelegationLogWriter(store, layout.delegationLog, log, () => config.limits.log_file),
  };
  const lifecycle = new TaskLifecycle(context);
  const locks = new KeyedMutex();
  const app = await serveApi({ ...context, lifecycle, locks });
  context.delegationLog.flush();
  lifecycle.recover();
  context.modelLoader.adoptRunning();
  if (isDraining(service)) log.warn("new work is refused until `agentbox drain --undo`");
  const closed = new AbortController();
  const collecting = collectGarbagePeriodically({ ...context, locks }, closed.signal);
  return {
    app,
    reloaded: (before): void => context.modelLoader.reloaded(before),
    close: async (): Promise<void> => {
      closed.abort();
      context.modelLoader.close();
      context.gpuRecorder.close();
      await Promise.all([lifecycle.close(), collecting]);
      context.delegationLog.close();
      store.close();
    },
  };
}
