import type { GatewayApi } from "../contract/internal/gateway-api.js";
import type { LauncherApi } from "../contract/internal/launcher-api.js";
import type { RpcClient } from "../rpc/client.js";
import type { ServiceContext } from "../service/service.js";
import type { Board } from "./lifecycle/board.js";
import type { DelegationLog } from "./log/delegation-log.js";
import type { Backends } from "./model-servers/backends.js";
import type { Builds } from "./projects/builds.js";
import type { GpuRecorder } from "./scheduler/gpu-recorder.js";
import type { Scheduler } from "./scheduler/scheduler.js";
import type { Slots } from "./scheduler/slots.js";
import type { Store } from "./store/store.js";

/** What the server's parts share. */
export interface ServerContext extends ServiceContext {
  store: Store;
  launcher: RpcClient<LauncherApi>;
  gateway: RpcClient<GatewayApi>;
  scheduler: Scheduler;
  backends: Backends;
  gpuRecorder: GpuRecorder;
  board: Board;
  builds: Builds;
  /** For copying the bases of queued tasks. */
  copies: Slots;
  delegationLog: DelegationLog;
}
