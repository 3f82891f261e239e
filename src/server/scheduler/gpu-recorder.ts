import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/schema.js";
import type { ServiceContext } from "../../service/service.js";
import type { GpuSpanRecord } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { Clock } from "./clock.js";
import { modelsOn } from "./pools.js";
import type { Scheduler } from "./scheduler.js";
import type { Engine } from "./state.js";

/** The most that a crash cuts off the end of a span. */
const HEARTBEAT_MS = 30_000;

type Holding = Omit<GpuSpanRecord, "id" | "from" | "to">;

export interface RecorderParts extends Pick<ServiceContext, "config" | "log"> {
  store: Store;
  scheduler: Scheduler;
  clock: Clock;
}

/** Nothing while its GPUs are being cleared, since another program may have them then. */
function holdingOf(config: Config, scheduler: Scheduler, engine: Engine, last?: Holding): Holding | undefined {
  const { id, phase } = engine;
  if (phase === "clearing" || phase === "cleared") return undefined;
  const all = modelsOn(config, id).map(([name]) => name);
  const leased = all.filter((name) => scheduler.load(name).used > 0);
  const inUse = leased.length > 0;
  return {
    gpus: [...engine.gpus],
    state: phase === "starting" ? "loading" : phase === "stopping" ? "unloading" : inUse ? "working" : "idle",
    models: inUse ? leased : (last?.models ?? all),
    users: [...new Set(leased.flatMap((name) => scheduler.usersOf(name)))].sort(),
  };
}

/**
 * Stores who holds the GPUs, as a span for each stretch in which nothing changed. A stored span always has an end, which
 * moves on while it lasts, so a server that dies leaves none open.
 */
export class GpuRecorder {
  readonly #parts: RecorderParts;
  /** By engine. */
  readonly #open = new Map<string, { holding: Holding; id: string; from: number }>();
  #cancelHeartbeat: (() => void) | undefined;
  #closed = false;

  constructor(parts: RecorderParts) {
    this.#parts = parts;
    parts.scheduler.onDecision(() => this.#follow());
  }

  /** The spans that reach past a moment, newest first, with those that last until now. */
  spansSince(moment: number, limit: number): (GpuSpanRecord & { ongoing: boolean })[] {
    const { store, clock } = this.#parts;
    const open = [...this.#open.values()].map(({ holding, ...span }) => ({ ...span, ...holding, to: clock.now() }));
    const ended = store.gpuSpans
      .select("ended_at > ? ORDER BY ended_at DESC LIMIT ?", moment, limit)
      .filter(({ id }) => !open.some((span) => span.id === id));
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

  #follow(): void {
    if (this.#closed) return;
    const { config, scheduler, clock } = this.#parts;
    const now = clock.now();
    for (const id of new Set([...this.#open.keys(), ...scheduler.engines.keys()])) {
      const [engine, last] = [scheduler.engines.get(id), this.#open.get(id)?.holding];
      const holding = engine && holdingOf(config, scheduler, engine, last);
      if (isDeepStrictEqual(holding, last)) continue;
      this.#save(id, now);
      if (holding) this.#open.set(id, { holding, id: randomUUID(), from: now });
      else this.#open.delete(id);
    }
    if (this.#open.size === 0) return;
    this.#cancelHeartbeat ??= clock.after(HEARTBEAT_MS, () => {
      this.#cancelHeartbeat = undefined;
      this.#extend();
      this.#follow();
    });
  }

  #extend(): void {
    for (const engine of this.#open.keys()) this.#save(engine, this.#parts.clock.now());
  }

  #save(engine: string, to: number): void {
    const span = this.#open.get(engine);
    if (!span || to <= span.from) return;
    try {
      this.#parts.store.gpuSpans.put(span.id, { id: span.id, from: span.from, to, ...span.holding });
    } catch (err) {
      // A full disk must not stop the scheduler.
      this.#parts.log.warn({ err }, "the GPU history was not stored");
    }
  }
}
