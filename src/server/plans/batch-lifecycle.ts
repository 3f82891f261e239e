import { setMaxListeners } from "node:events";
import { configForNewTasks } from "../../config/plan-reload.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { BatchRequest } from "../../contract/public/batch.js";
import type { IntegrateRequest } from "../../contract/public/integrate-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import type { ApiCall } from "../access/caller.js";
import type { SpaceReclaimer } from "../lifecycle/space-reclaimer.js";
import { type RetryContext, retryUntilShutdown } from "../lifecycle/step-retries.js";
import type { TaskContext } from "../lifecycle/task-context-helpers.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { countsTowardsBatchCeilings, hasCeiling } from "../store/batch-ceilings.js";
import type { Store } from "../store/store.js";
import { admitBatch, handlesOf, recordBatch } from "./admit-batch.js";
import { batchLockKey } from "./batch-context.js";
import { type DriverDeps, driveBatch } from "./drive-batch.js";
import { admitIntegrationOnlyBatch } from "./integration/admit-branches.js";
import { isIntegrationOutdated } from "./integration/reintegration-rules.js";
import type { MergeDeps } from "./merge-needs.js";
import type { BatchPlan } from "./plan-batch.js";
import { startAfterNeeds, type WaitUntilTaskSettled } from "./start-after-needs.js";
import { isPending, readTaskStatus, waitUntilEnded } from "./task-status.js";
import { updateStaleTask } from "./update-stale-task.js";

interface BatchLifecycleDeps extends ServiceContext, Omit<DriverDeps, "settle"> {
  admission: MergeDeps;
  sources: ResultDeps;
  disk: SpaceReclaimer;
}

/** Settles as `promise` does, unless `signal` fires first. */
function unlessAborted(promise: Promise<void>, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  setMaxListeners(0, signal);
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** The invocations of a batch's tasks that it did not start, and whose agents may have begun without its ceilings. */
function listTakenOver(store: Store, id: string): string[] {
  return handlesOf(store.batchMembers.get(id))
    .flatMap((handle) => store.invocationsOf(handle))
    .filter((each) => each.state === "running" && each.batch !== id && countsTowardsBatchCeilings(each))
    .filter((each) => store.runsOf(each.id).some(({ enteredAt }) => enteredAt.prepare))
    .map((each) => each.id);
}

/** Drives every running batch. A new one and one found after a restart take the same path. */
export class BatchLifecycle {
  readonly #deps: BatchLifecycleDeps;
  readonly #shutdown = new AbortController();
  /** By batch, what a cancel aborts. */
  readonly #active = new Map<string, AbortController>();
  /** By handle. All who wait for one task share this, so that it is brought up to date once. */
  readonly #settling = new Map<string, Promise<void>>();
  readonly #unfinishedWork = new Set<Promise<unknown>>();

  constructor(deps: BatchLifecycleDeps) {
    this.#deps = deps;
    setMaxListeners(0, this.#shutdown.signal);
  }

  recover(): void {
    for (const { id } of this.#deps.admission.store.runningBatches()) {
      this.#applyCeilings(id);
      this.#drive(id, true);
    }
  }

  get unfinished(): number {
    return this.#active.size;
  }

  /** Stores a planned batch and starts what is new in it, whether or not the caller stays. Gives the new handles. */
  start(call: ApiCall, plan: BatchPlan, request: BatchRequest): Promise<Set<string>> {
    const { admission } = this.#deps;
    const { signal } = this.#shutdown;
    const admit = async (): Promise<Set<string>> => {
      const isOutdated = await isIntegrationOutdated(admission, plan.id, request, signal);
      signal.throwIfAborted();
      recordBatch(admission, call, plan, request, isOutdated);
      this.#applyCeilings(plan.id);
      this.#drive(plan.id);
      const starters = plan.tasks.map(({ begin }) => begin);
      return admitBatch(admission, { ...call, signal, batch: plan.id }, { starters, willRetry: () => false });
    };
    return this.#track(admission.locks.run(batchLockKey(plan.id), admit));
  }

  /** Stores a batch that only integrates branches that exist, and gives its id. */
  startIntegration(call: ApiCall, request: IntegrateRequest): Promise<string> {
    this.#shutdown.signal.throwIfAborted();
    return this.#track(admitIntegrationOnlyBatch(this.#deps.admission, call, request, (id) => this.#drive(id)));
  }

  /** The batch's cancel and those of its tasks are stored together, so that all survive a restart. */
  cancel(id: string): void {
    const { store, lifecycle } = this.#deps.admission;
    const latest = handlesOf(store.batchMembers.get(id)).flatMap((handle) => store.invocationsOf(handle).slice(-1));
    const running = [...store.invocationsOfBatch(id), ...latest].filter(({ state }) => state === "running");
    const cancelRequestedAt = Date.now();
    store.transaction(() => {
      store.batches.update(id, { cancelRequestedAt });
      for (const invocation of running) store.invocations.update(invocation.id, { cancelRequestedAt });
    });
    for (const invocation of running) lifecycle.cancel(invocation.id);
    this.#active.get(id)?.abort();
  }

  /** The first step of a task that has needs. */
  startAfterNeeds(task: TaskContext): Promise<void> {
    const { user, batch = "" } = task.store.invocations.get(task.id);
    const call = this.#callFor(batch, user, task.interrupt);
    return startAfterNeeds(task, this.#deps.admission, call, this.#settlerFor(batch, user));
  }

  /** Stops driving. The tasks go on, and the next server finds the batches. */
  async close(): Promise<void> {
    this.#shutdown.abort(
      new AgentboxError("daemon_unavailable", "agentbox is stopping; repeat the call once it is up."),
    );
    for (const cancel of this.#active.values()) cancel.abort(this.#shutdown.signal.reason);
    await Promise.allSettled(this.#unfinishedWork);
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#unfinishedWork.add(work);
    return work.finally(() => this.#unfinishedWork.delete(work));
  }

  #callFor(batch: string, user: string, signal: AbortSignal): ApiCall {
    const { config } = this.#deps;
    return {
      user,
      admin: false,
      batch,
      signal,
      progress: (): void => {},
      get calledAt(): number {
        return Date.now();
      },
      get config(): Config {
        return configForNewTasks(config);
      },
    };
  }

  #retryContext(id: string): RetryContext {
    const { config, layout, log, disk, sources } = this.#deps;
    return { id, config, layout, log, disk, events: sources.events, recovered: false, shutdown: this.#shutdown.signal };
  }

  /** A run learns the ceilings when it opens, so a change has to be taken to those that are open already. */
  #applyCeilings(id: string): void {
    const { store, gateway } = this.#deps.admission;
    const apply = async (): Promise<void> => {
      const batch = store.batchCeilings(id);
      if (hasCeiling(batch))
        await gateway("limit_batch", { batch, invocations: listTakenOver(store, id) }, this.#shutdown.signal);
    };
    // This fails only when the server stops, and the next one does it again.
    this.#track(retryUntilShutdown(this.#retryContext(id), apply)).catch(() => {});
  }

  #settlerFor(batch: string, user: string): WaitUntilTaskSettled {
    const { admission } = this.#deps;
    const call = this.#callFor(batch, user, this.#shutdown.signal);
    const work = async (handle: string): Promise<void> => {
      while (isPending(readTaskStatus(admission.store, handle))) {
        await waitUntilEnded(admission, handle, call.signal);
        if (readTaskStatus(admission.store, handle) === "outdated")
          await updateStaleTask(admission, call, handle, settle);
      }
    };
    const settle = (handle: string): Promise<void> => {
      const settling =
        this.#settling.get(handle) ??
        this.#track(retryUntilShutdown(this.#retryContext(handle), () => work(handle))).finally(() =>
          this.#settling.delete(handle),
        );
      this.#settling.set(handle, settling);
      return settling;
    };
    return async (handle, signal): Promise<void> => {
      signal.throwIfAborted();
      return unlessAborted(settle(handle), signal);
    };
  }

  #drive(id: string, recovered = false): void {
    const { admission, sources } = this.#deps;
    const { store } = admission;
    if (this.#active.has(id) || store.batches.get(id).state !== "running") return;
    const { signal: shutdown } = this.#shutdown;
    const { user } = store.batches.get(id);
    const log = this.#deps.log.child({ batch: id });
    log.info({ user }, recovered ? "a batch was resumed after a restart" : "a batch was accepted");
    const retries = { ...this.#retryContext(id), log, recovered };
    const context = { id, admission, sources, log, retries, shutdown, call: this.#callFor(id, user, shutdown) };
    const deps = { ...this.#deps, settle: this.#settlerFor(id, user) };
    const run = async (): Promise<void> => {
      while (store.batches.get(id).state === "running") {
        shutdown.throwIfAborted();
        // A later pass is not cancelled with an earlier one.
        const cancel = new AbortController();
        setMaxListeners(0, cancel.signal);
        this.#active.set(id, cancel);
        await driveBatch({ ...context, interrupt: cancel.signal }, deps);
      }
      this.#active.delete(id);
    };
    this.#active.set(id, new AbortController());
    const done = retryUntilShutdown(retries, run);
    this.#track(done).catch(() => log.debug("left for the next server"));
  }
}
