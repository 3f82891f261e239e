import { join } from "node:path";
import { gatewayApi } from "../contract/gateway-api.js";
import { launcherApi } from "../contract/launcher-api.js";
import { ensureDir } from "../shared/files.js";
import { KeyedMutex } from "../shared/keyed-mutex.js";
import { createRpcClient } from "../shared/rpc-client.js";
import type { Service, ServiceContext } from "../shared/service.js";
import { serveApi } from "./api/app.js";
import { Backends } from "./backends/backends.js";
import type { ServerContext } from "./context.js";
import { Board } from "./lifecycle/board.js";
import { Lifecycle } from "./lifecycle/lifecycle.js";
import { DelegationLog } from "./log/delegation-log.js";
import { Builds } from "./projects/builds.js";
import { systemClock } from "./scheduler/clock.js";
import { Scheduler } from "./scheduler/scheduler.js";
import { Store } from "./store/store.js";

/** The server: the public API, the lifecycle and the log. It holds no Docker socket, key or repository. */
export async function createServer(service: ServiceContext): Promise<Service> {
  const { config, layout, log } = service;
  ensureDir(layout.logsDir, config.users ? 0o700 : 0o750);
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
    board: new Board(),
    builds: new Builds(config.limits.max_checks),
    delegationLog: new DelegationLog(store, layout.delegationLog, log),
  };
  const lifecycle = new Lifecycle(context);
  const app = await serveApi({ ...context, lifecycle, locks: new KeyedMutex() });
  context.delegationLog.flush();
  lifecycle.recover();
  context.backends.adopt();
  return {
    app,
    close: async (): Promise<void> => {
      context.backends.close();
      await lifecycle.close();
      context.delegationLog.close();
      store.close();
    },
  };
}
