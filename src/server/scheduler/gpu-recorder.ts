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

/** The most that a crash cuts off the end of a span. */
const HEARTBEAT_MS = 30_000;

type GpuUse = Omit<GpuSpanRecord, "id" | "from" | "to">;

export interface GpuRecorderDeps extends Pick<ServiceContext, "config" | "log"> {
  store: Store;
  scheduler: Scheduler;
  clock: Clock;
}

/** Nothing while its GPUs are being cleared, since another program may have them then. */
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
 * Stores who holds the GPUs, as a span for each stretch in which nothing changed. A stored span always has an end, which
 * moves on while it lasts, so a server that dies leaves none open.
 */
export class GpuHistoryRecorder {
  readonly #deps: GpuRecorderDeps;
  /** By engine. */
  readonly #open = new Map<string, { use: GpuUse; id: string; from: number }>();
  #cancelHeartbeat: (() => void) | undefined;
  #closed = false;

  constructor(deps: GpuRecorderDeps) {
    this.#deps = deps;
    deps.scheduler.onDecision(() => this.#update());
  }

  /** The spans that reach past a moment, newest first, with those that last until now. */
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
