import { launcherApi } from "../../contract/internal/launcher-api.js";
import { createRpcClient } from "../../rpc/client.js";
import type { ServerContext } from "../context.js";
import { claimOf } from "../scheduler/pools.js";
import type { Invocation } from "../store/records.js";
import { type Drive, persist } from "./drive.js";
import { driveInvocation } from "./invocation.js";
import { holdsSlot } from "./run.js";
import { keepSweeping } from "./sweep.js";

interface Driver {
  halt: AbortController;
  shutdown: AbortController;
  done: Promise<void>;
}

/** Keeps one driver on every unfinished invocation. A new one and one found after a restart take the same path. */
export class Lifecycle {
  readonly #context: ServerContext;
  readonly #drivers = new Map<string, Driver>();
  readonly #closed = new AbortController();
  #sweeping: Promise<void> | undefined;

  constructor(context: ServerContext) {
    this.#context = context;
  }

  recover(): void {
    const { store, scheduler } = this.#context;
    const unfinished = store.unfinishedInvocations();
    for (const run of unfinished.flatMap(({ id }) => store.runsOf(id))) {
      if (holdsSlot(run)) scheduler.restore(claimOf(run));
    }
    for (const invocation of unfinished) this.drive(invocation, true);
    this.#sweeping = keepSweeping(this.#context, this.#closed.signal);
  }

  /** How many invocations are running or being tidied. */
  get unfinished(): number {
    return this.#drivers.size;
  }

  drive({ id, handle, user, cancelRequestedAt }: Invocation, inherited = false): void {
    const halt = new AbortController();
    const shutdown = new AbortController();
    if (cancelRequestedAt) halt.abort();
    const log = this.#context.log.child({ invocation: id });
    log.info({ handle, user }, inherited ? "a task was taken up again" : "a task was accepted");
    const launcher = createRpcClient(launcherApi, "launcher", this.#context.layout.controlSocket("launcher"), id);
    const drive: Drive = {
      ...this.#context,
      log,
      launcher,
      id,
      inherited,
      halt: halt.signal,
      shutdown: shutdown.signal,
    };
    // Steps record their own failures. What is left, such as a store on a full disk, is tried again from the store.
    const retryAll = (): boolean => true;
    const done = persist(drive, drive.shutdown, () => driveInvocation(drive), retryAll)
      .catch(() => log.debug("left for the next server"))
      .finally(() => this.#drivers.delete(id));
    this.#drivers.set(id, { halt, shutdown, done });
  }

  /** Stored first, so that a cancel which was answered holds across a restart. */
  cancel(id: string): void {
    const { invocations } = this.#context.store;
    if (!invocations.get(id).cancelRequestedAt) invocations.update(id, { cancelRequestedAt: Date.now() });
    this.#drivers.get(id)?.halt.abort();
  }

  /** Resolves once nothing more will be done for the invocation. */
  async settled(id: string): Promise<void> {
    await this.#drivers.get(id)?.done;
  }

  /** Lets go of every invocation, and leaves its agent running. */
  async close(): Promise<void> {
    this.#closed.abort();
    const drivers = [...this.#drivers.values()];
    for (const { halt, shutdown } of drivers) {
      shutdown.abort();
      halt.abort();
    }
    await Promise.all([this.#sweeping, ...drivers.map(({ done }) => done)]);
  }
}
