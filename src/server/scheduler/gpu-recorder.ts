import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/schema.js";
import type { ServiceContext } from "../../service/service.js";
import type { GpuSpanRecord } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { Clock } from "./clock.js";
import type { Scheduler } from "./scheduler.js";
import { modelsOnServer } from "./slot-pools.js";
import type { ModelServer } from "./state.js";

/** Open spans are saved this often, so a crash loses at most this much of one. */
const HEARTBEAT_MS = 30_000;

type GpuUse = Omit<GpuSpanRecord, "id" | "from" | "to">;

export interface GpuRecorderDeps extends Pick<ServiceContext, "config" | "log"> {
  store: Store;
  scheduler: Scheduler;
  clock: Clock;
}

/** Undefined while its GPUs are being cleared, since another program may have them then. */
function currentGpuUse(config: Config, scheduler: Scheduler, server: ModelServer, last?: GpuUse): GpuUse | undefined {
  const { id, phase } = server;
  if (phase === "clearing" || phase === "cleared") return undefined;
  const all = modelsOnServer(config, id).map(([name]) => name);
  const leased = all.filter((name) => scheduler.load(name).used > 0);
  const inUse = leased.length > 0;
  return {
    gpus: [...server.gpus],
    state: phase === "starting" ? "loading" : phase === "stopping" ? "unloading" : inUse ? "working" : "idle",
    models: inUse ? leased : (last?.models ?? all),
    users: [...new Set(leased.flatMap((name) => scheduler.usersOf(name)))].sort(),
  };
}

/**
 * Stores who uses the GPUs, as one span for each period without a change. A stored span always has an end, which is
 * moved forward while it lasts, so a crash leaves none open.
 */
export class GpuHistoryRecorder {
  readonly #deps: GpuRecorderDeps;
  /** By model server. */
  readonly #open = new Map<string, { use: GpuUse; id: string; from: number }>();
  #cancelHeartbeat: (() => void) | undefined;
  #closed = false;

  constructor(deps: GpuRecorderDeps) {
    this.#deps = deps;
    deps.scheduler.onDecision(() => this.#update());
  }

  /** The spans that end after a moment, newest first, including those still open. */
  spansSince(moment: number, limit: number): (GpuSpanRecord & { ongoing: boolean })[] {
    const { store, clock } = this.#deps;
    const open = [...this.#open.values()].map(({ use, ...span }) => ({ ...span, ...use, to: clock.now() }));
    const ended = store.gpuSpansEndingAfter(moment, limit).filter(({ id }) => !open.some((span) => span.id === id));
    return [
      ...open.map((span) => ({ ...span, ongoing: true })),
      ...ended.map((span) => ({ ...span, ongoing: false })),
    ].slice(0, limit);
  }

  close(): void {
    this.#extend();
    this.#cancelHeartbeat?.();
    this.#closed = true;
  }

  #update(): void {
    if (this.#closed) return;
    const { config, scheduler, clock } = this.#deps;
    const now = clock.now();
    for (const id of new Set([...this.#open.keys(), ...scheduler.modelServers.keys()])) {
      const [server, last] = [scheduler.modelServers.get(id), this.#open.get(id)?.use];
      const use = server && currentGpuUse(config, scheduler, server, last);
      if (isDeepStrictEqual(use, last)) continue;
      this.#save(id, now);
      if (use) this.#open.set(id, { use, id: randomUUID(), from: now });
      else this.#open.delete(id);
    }
    if (this.#open.size === 0) return;
    this.#cancelHeartbeat ??= clock.after(HEARTBEAT_MS, () => {
      this.#cancelHeartbeat = undefined;
      this.#extend();
      this.#update();
    });
  }

  #extend(): void {
    for (const server of this.#open.keys()) this.#save(server, this.#deps.clock.now());
  }

  #save(server: string, to: number): void {
    const span = this.#open.get(server);
    if (!span || to <= span.from) return;
    try {
      this.#deps.store.gpuSpans.put(span.id, { id: span.id, from: span.from, to, ...span.use });
    } catch (err) {
      // A full disk must not stop the scheduler.
      this.#deps.log.warn({ err }, "the GPU history was not stored");
    }
  }
}
