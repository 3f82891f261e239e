import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { requiredGpus } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { type GpuHistory, MAX_GPU_SPANS } from "../../contract/public/active-tasks-and-gpu-history-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import { parseDurationMs } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import type { GpuSpanRecord } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { Clock } from "./clock.js";
import { listLocalModels, modelsOnServer } from "./pools-from-config.js";
import type { Scheduler } from "./scheduler.js";
import type { ModelServerState } from "./types.js";

/** Open spans are saved this often, so a crash loses at most this much of one. */
const HEARTBEAT_MS = 30_000;
const DEFAULT_PERIOD_MS = 86_400_000;

type GpuUse = Omit<GpuSpanRecord, "id" | "from" | "to">;

interface GpuRecorderDeps extends Pick<ServiceContext, "config" | "log"> {
  store: Store;
  scheduler: Scheduler;
  clock: Clock;
}

/** Undefined while its GPUs are being cleared, since another program may have them then. */
function currentGpuUse(
  config: Config,
  scheduler: Scheduler,
  server: ModelServerState,
  last?: GpuUse,
): GpuUse | undefined {
  const { id, phase } = server;
  if (phase === "clearing" || phase === "cleared") return undefined;
  const all = modelsOnServer(config, id).map(([name]) => name);
  const leased = scheduler.modelsInUse(id);
  const inUse = leased.length > 0;
  return {
    gpus: [...server.gpus],
    state: phase === "starting" ? "loading" : phase === "stopping" ? "unloading" : inUse ? "working" : "idle",
    models: inUse ? leased : (last?.models ?? all),
    users: [...new Set(leased.flatMap((name) => [...scheduler.holders(name).values()]))].sort(),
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
    deps.scheduler.on("decision", () => this.#update());
  }

  /** The spans that end after a moment, newest first, including those still open. */
  spansSince(moment: number, limit: number): (GpuSpanRecord & { ongoing: boolean })[] {
    const { store, clock } = this.#deps;
    const open = [...this.#open.values()].map(({ use, ...span }) => ({ ...span, ...use, to: clock.now() }));
    const ended = store.gpuSpansEndingAfter(moment, limit).filter(({ id }) => !open.some((span) => span.id === id));
    return [...open, ...ended].slice(0, limit).map((span, index) => ({ ...span, ongoing: index < open.length }));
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

const iso = (epochMs: number): string => new Date(epochMs).toISOString();

/** Everyone sees the models, since they explain a wait; only an admin sees who else used them. */
export function readGpuHistory(
  recorder: GpuHistoryRecorder,
  call: ApiCall,
  request: { period?: string | undefined },
): GpuHistory {
  const { config, calledAt: now } = call;
  const since = Math.max(0, now - (parseDurationMs(request.period ?? "") ?? DEFAULT_PERIOD_MS));
  const found = recorder.spansSince(since, MAX_GPU_SPANS + 1);
  const spans = found
    .slice(0, MAX_GPU_SPANS)
    .sort((a, b) => a.from - b.from)
    .map(({ gpus, state, models, users, from, to, ongoing }) => ({
      gpus,
      state,
      models,
      users: users.filter((user) => call.admin || user === call.user),
      from: iso(Math.max(from, since)),
      to: iso(ongoing ? now : to),
      ongoing,
    }));
  const named = listLocalModels(config).flatMap(([, model]) => {
    const wanted = requiredGpus(model);
    return "devices" in wanted ? wanted.devices : (config.gpus ?? []);
  });
  const gpus = [...new Set([...named, ...spans.flatMap((span) => span.gpus)])].sort((a, b) => a - b);
  return { from: iso(since), to: iso(now), gpus, spans, truncated: found.length > MAX_GPU_SPANS };
}
