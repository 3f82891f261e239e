import type { GatewayApi } from "../contract/internal/gateway-api.js";
import type { LauncherApi } from "../contract/internal/launcher-api.js";
import type { RpcClient } from "../rpc/client.js";
import type { ServiceContext } from "../service/service.js";
import type { DelegationLogWriter } from "./log/delegation-log-writer.js";
import type { ModelLoader } from "./model-servers/model-loader.js";
import type { SharedSetups } from "./projects/shared-setups.js";
import type { FairSemaphore } from "./scheduler/fair-semaphore.js";
import type { GpuHistoryRecorder } from "./scheduler/gpu-recorder.js";
import type { Scheduler } from "./scheduler/scheduler.js";
import type { Store } from "./store/store.js";
import type { TaskEvents } from "./task-events.js";

/** What the server's parts share. */
export interface ServerContext extends ServiceContext {
  store: Store;
  launcher: RpcClient<LauncherApi>;
  gateway: RpcClient<GatewayApi>;
  scheduler: Scheduler;
  modelLoader: ModelLoader;
  gpuRecorder: GpuHistoryRecorder;
  events: TaskEvents;
  setups: SharedSetups;
  /** For copying the bases of queued tasks. */
  copySlots: FairSemaphore;
  delegationLog: DelegationLogWriter;
}
