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
import { Board } from "./lifecycle/board.js";
import { Lifecycle } from "./lifecycle/lifecycle.js";
import { DelegationLog } from "./log/delegation-log.js";
import { isDraining } from "./maintenance/drain.js";
import { keepCollecting } from "./maintenance/gc.js";
import { Backends } from "./model-servers/backends.js";
import { Builds } from "./projects/builds.js";
import { systemClock } from "./scheduler/clock.js";
import { GpuRecorder } from "./scheduler/gpu-recorder.js";
import { shareOf } from "./scheduler/pools.js";
import { Scheduler } from "./scheduler/scheduler.js";
import { Slots } from "./scheduler/slots.js";
import { Store } from "./store/store.js";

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
    backends: new Backends({ ...parts, clock: systemClock }),
    gpuRecorder: new GpuRecorder({ ...parts, store, clock: systemClock }),
    board: new Board(),
    builds: new Builds(new Slots(config.limits.max_checks, (user) => shareOf(config, user))),
    copies: new Slots(COPIES_AT_ONCE, (user) => shareOf(config, user)),
    delegationLog: new DelegationLog(store, layout.delegationLog, log, () => config.limits.log_file),
  };
  const lifecycle = new Lifecycle(context);
  const locks = new KeyedMutex();
  const app = await serveApi({ ...context, lifecycle, locks });
  context.delegationLog.flush();
  lifecycle.recover();
  context.backends.adopt();
  if (isDraining(service)) log.warn("new work is refused until `agentbox drain --undo`");
  const closed = new AbortController();
  const collecting = keepCollecting({ ...context, locks }, closed.signal);
  return {
    app,
    reloaded: (before): void => context.backends.reloaded(before),
    close: async (): Promise<void> => {
      closed.abort();
      context.backends.close();
      context.gpuRecorder.close();
      await Promise.all([lifecycle.close(), collecting]);
      context.delegationLog.close();
      store.close();
    },
  };
}
