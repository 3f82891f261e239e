import { freemem } from "node:os";
import { join } from "node:path";
import { configForNewTasks } from "../config/plan-reload.js";
import type { Config } from "../config/schema.js";
import { gatewayApi } from "../contract/internal/gateway-api.js";
import { launcherApi } from "../contract/internal/launcher-api.js";
import { createRpcClient } from "../rpc/client.js";
import { apiSocketAndLogModes } from "../service/socket-and-log-modes.js";
import type { Service, ServiceContext } from "../service/start-service.js";
import { ensureDir } from "../util/files.js";
import { KeyedMutex } from "../util/keyed-mutex.js";
import { serveApi } from "./api/app.js";
import { createOperationHandlers } from "./api/operation-handlers.js";
import { TaskLifecycle } from "./lifecycle/lifecycle.js";
import { createMonitorPollTimers } from "./lifecycle/monitor-poll-timer.js";
import { SpaceReclaimer } from "./lifecycle/space-reclaimer.js";
import type { TaskContext } from "./lifecycle/task-context-helpers.js";
import { DelegationLogWriter } from "./log/delegation-log-writer.js";
import { isDraining } from "./maintenance/drain.js";
import { collectGarbagePeriodically } from "./maintenance/gc.js";
import { removeOrphansPeriodically } from "./maintenance/remove-orphans.js";
import { ModelLoader } from "./model-servers/model-loader.js";
import { OutageWatcher } from "./model-servers/outage-watcher.js";
import { ModelServerSupervisor } from "./model-servers/supervisor.js";
import { BatchLifecycle } from "./plans/batch-lifecycle.js";
import { integrateBatch } from "./plans/integration/integrate-batch.js";
import { SetupDeduplicator } from "./projects/setup-deduplicator.js";
import { RemoteOperations } from "./remotes/remote-operations.js";
import type { LauncherClient } from "./rpc-clients.js";
import { systemClock } from "./scheduler/clock.js";
import { GpuHistoryRecorder } from "./scheduler/gpu-history.js";
import { fairShareWeight } from "./scheduler/pools-from-config.js";
import { Scheduler } from "./scheduler/scheduler.js";
import { FairSemaphore } from "./scheduler/slot-queue.js";
import { Store } from "./store/store.js";
import { TaskEvents } from "./task-events.js";

/** Each copy runs in a container, and a long queue must not start them all at once. */
const COPIES_AT_ONCE = 4;

/** The server: the public API, the lifecycle and the log. It holds no Docker socket, key or repository. */
export async function createServer(service: ServiceContext): Promise<Service> {
  const { config, layout, log } = service;
  ensureDir(layout.logsDir, apiSocketAndLogModes(config).logsDir);
  const store = new Store(join(layout.privateDir("server"), "state.db"));
  const launcherFor = (invocation?: string): LauncherClient =>
    createRpcClient(launcherApi, "launcher", layout.controlSocket("launcher"), invocation);
  const launcher = launcherFor();
  const gateway = createRpcClient(gatewayApi, "gateway", layout.controlSocket("gateway"));
  const delegationLog = new DelegationLogWriter(store, layout.delegationLog, log, () => config.limits.log_file);
  const events = new TaskEvents();
  const locks = new KeyedMutex();
  const remotes = new RemoteOperations({ config, launcher, gateway });

  const scheduler = new Scheduler(config);
  const modelDeps = { config, log, launcher, gateway, scheduler, clock: systemClock, freeMemoryBytes: freemem };
  const supervisor = new ModelServerSupervisor(modelDeps);
  const modelLoader = new ModelLoader(modelDeps, supervisor);
  const outages = new OutageWatcher(modelDeps);
  const gpuRecorder = new GpuHistoryRecorder({ config, log, store, scheduler, clock: systemClock });
  const weightOf = (user: string): number => fairShareWeight(config, user);
  const setups = new SetupDeduplicator(new FairSemaphore(config.limits.max_checks, weightOf));
  const copySlots = new FairSemaphore(COPIES_AT_ONCE, weightOf);
  const disk = new SpaceReclaimer(service, launcher);
  const paces = createMonitorPollTimers();
  const startAfterNeeds = (task: TaskContext): Promise<void> => batches.startAfterNeeds(task);
  const models = { gateway, scheduler, modelLoader, outages };
  const lifecycle = new TaskLifecycle(
    { config, layout, log, store, events, remotes, ...models, setups, copySlots, disk, paces, startAfterNeeds },
    launcherFor,
    delegationLog,
  );
  const admission = { layout, store, launcher, gateway, remotes, lifecycle, locks };
  const results = {
    // A caller's results treat a user that a reload removed as gone.
    get config(): Config {
      return configForNewTasks(config);
    },
    layout,
    store,
    events,
  };
  const batches: BatchLifecycle = new BatchLifecycle({
    ...service,
    admission: { ...admission, events, copySlots },
    sources: results,
    disk,
    delegationLog,
    integrate: integrateBatch,
  });

  const gc = { config, layout, log, store, launcher, locks, delegationLog };
  const operations = createOperationHandlers({
    admission,
    results,
    batches,
    cleanup: { config, store, launcher, gateway, remotes, lifecycle, locks, delegationLog },
    gc,
    drain: { layout, log, lifecycle, batches },
    models,
    gpuRecorder,
    disk,
    log,
  });
  const { app, listener } = await serveApi({
    ...service,
    store,
    launcher,
    disk,
    operations,
    delegationLog,
    results: { config, layout, store, events },
    metrics: { config, layout, store, scheduler, outages },
  });

  delegationLog.flush();
  lifecycle.recover();
  batches.recover();
  supervisor.adopt();
  if (isDraining(layout)) log.warn("new work is refused until `agentbox drain --undo`");
  const closed = new AbortController();
  const maintenance = [
    removeOrphansPeriodically({ layout, log, store, launcher, gateway, setups }, closed.signal),
    collectGarbagePeriodically(gc, closed.signal),
  ];
  return {
    app,
    reloaded: (before): void => {
      modelLoader.reloaded(before);
      listener?.reloadCertificate();
    },
    close: async (): Promise<void> => {
      closed.abort();
      supervisor.close();
      gpuRecorder.close();
      await Promise.all([lifecycle.close(), batches.close(), ...maintenance]);
      delegationLog.close();
      store.close();
    },
  };
}
