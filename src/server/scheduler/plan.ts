import { type Decision, type Engine, gpuNames, type Need, type Queue, type State } from "./state.js";

/** An engine as the decision so far leaves it. */
type Draft = Engine & { leases: number; wanted: boolean };

/** What taking a GPU costs, for a model that may have any. A leased one costs more with each lease. */
const COST = { free: 0, stopping: 1, idle: 2, wanted: 3, leased: 4, promised: Number.MAX_SAFE_INTEGER };

const isClearing = ({ phase }: Engine): boolean => phase === "clearing" || phase === "cleared";

/** One decision in the making: queues are served one claim at a time, and each sees what the earlier ones took. */
export class Plan {
  readonly decision: Decision = {
    grants: new Map(),
    reasons: new Map(),
    clear: [],
    load: [],
    drop: [],
    stop: [],
    wakeAt: undefined,
  };
  readonly engines = new Map<string, Draft>();
  readonly #state: State;
  readonly #owners = new Map<number, Draft>();
  /** GPUs kept for a queue that was served earlier in this decision. */
  readonly #promised = new Map<number, { engine: string; pool: string }>();
  #freeAgents: number;

  constructor(state: State) {
    this.#state = state;
    for (const engine of state.engines) this.#add({ ...engine, leases: 0, wanted: false });
    // An engine is cleared with one slot set aside, or its queue could find the host full every time.
    this.#freeAgents = state.maxAgents - state.engines.filter(isClearing).length;
    for (const { pool, held, waiting } of state.queues) {
      if (pool.agents) this.#freeAgents -= held;
      const engine = pool.need && this.engines.get(pool.need.engine);
      if (!engine) continue;
      engine.leases += held;
      engine.wanted ||= waiting.length > 0;
    }
  }

  granted({ pool }: Queue): number {
    return this.decision.grants.get(pool.name) ?? 0;
  }

  /** Grants the queue's next claim, or does what brings that nearer and records why it waits. */
  serve(queue: Queue, overdue: boolean): boolean {
    const { pool } = queue;
    const reason = (pool.need && this.#awaitEngine(pool.name, pool.need, overdue)) || this.#take(queue);
    if (reason) this.decision.reasons.set(pool.name, reason);
    return !reason && this.granted(queue) < queue.waiting.length;
  }

  stop(engine: Draft): void {
    engine.phase = "stopping";
    this.decision.stop.push(engine.id);
  }

  #add(engine: Draft): void {
    this.engines.set(engine.id, engine);
    for (const gpu of engine.gpus) this.#owners.set(gpu, engine);
  }

  #hostIsFull(): string | undefined {
    return this.#freeAgents > 0 ? undefined : `a slot on this host (all ${this.#state.maxAgents} in use)`;
  }

  #take(queue: Queue): string | undefined {
    const { pool, held } = queue;
    const granted = this.granted(queue);
    if (held + granted >= pool.slots) return `a slot of ${pool.name} (all ${pool.slots} in use)`;
    const engine = pool.need && this.engines.get(pool.need.engine);
    if (engine?.phase === "cleared") {
      engine.phase = "starting";
      this.decision.load.push(engine.id);
    } else if (pool.agents) {
      if (this.#hostIsFull()) return this.#hostIsFull();
      this.#freeAgents--;
    }
    if (engine) engine.leases++;
    this.decision.grants.set(pool.name, granted + 1);
    return undefined;
  }

  /** Why the engine cannot be leased now, if it cannot. */
  #awaitEngine(pool: string, need: Need, overdue: boolean): string | undefined {
    if (!this.#state.adopted) return "the launcher and the gateway to say which models are loaded";
    const engine = this.engines.get(need.engine);
    if (!engine) return this.#awaitGpus(pool, need, overdue);
    const rival = this.#rival(engine.id, engine.gpus);
    if (overdue) this.#promise(engine.id, pool, engine.gpus);
    if (rival) return `${gpuNames(engine.gpus)}, where ${rival} is next`;
    if (engine.phase === "stopping") return `${engine.id} to unload, so that it can be started again`;
    if (engine.retiring) return `the tasks that use ${engine.id} with its earlier settings`;
    return engine.phase === "clearing" ? `a check that nothing else uses ${gpuNames(engine.gpus)}` : undefined;
  }

  #awaitGpus(pool: string, need: Need, overdue: boolean): string {
    const { obstacles } = this.#state;
    const usable = need.among.filter((gpu) => !obstacles.has(gpu));
    // Nobody knows when this ends, so nothing is stopped or kept for it.
    if (usable.length < need.count) {
      const gpu = need.among.find((candidate) => obstacles.has(candidate)) as number;
      return `GPU ${gpu}, ${obstacles.get(gpu)}`;
    }
    const gpus = usable
      .toSorted((a, b) => this.#cost(need.engine, a) - this.#cost(need.engine, b))
      .slice(0, need.count)
      .sort((a, b) => a - b);
    const rival = this.#rival(need.engine, gpus);
    const owners = [...new Set(gpus.flatMap((gpu) => this.#owners.get(gpu) ?? []))];
    const yields = ({ phase, leases, wanted }: Draft): boolean =>
      phase === "ready" && leases === 0 && (overdue || !wanted);
    const keeper = owners.find((owner) => owner.phase !== "stopping" && !yields(owner));
    if (overdue || (!rival && !keeper)) this.#promise(need.engine, pool, gpus);
    if (rival) return `${gpuNames(gpus)}, where ${rival} is next`;
    if (keeper) {
      const until = overdue ? "until its running tasks end" : "until its queue is served";
      return `${gpuNames(gpus)}, held by ${keeper.id} ${until}`;
    }
    for (const owner of owners.filter(yields)) this.stop(owner);
    if (owners[0]) return `${owners[0].id} to unload from ${gpuNames(owners[0].gpus)}`;
    return this.#hostIsFull() ?? this.#clear(need.engine, gpus);
  }

  #clear(id: string, gpus: number[]): string {
    this.#freeAgents--;
    this.#add({ id, gpus, phase: "clearing", since: 0, idleMs: 0, leases: 0, wanted: true });
    this.decision.clear.push({ id, gpus });
    return gpus.length > 0 ? `a check that nothing else uses ${gpuNames(gpus)}` : id;
  }

  #cost(engine: string, gpu: number): number {
    if (this.#rival(engine, [gpu])) return COST.promised;
    const owner = this.#owners.get(gpu);
    if (!owner) return COST.free;
    if (owner.phase === "stopping") return COST.stopping;
    if (owner.leases > 0 || owner.phase !== "ready") return COST.leased + owner.leases;
    return owner.wanted ? COST.wanted : COST.idle;
  }

  /** The pool of another engine to which one of these GPUs is promised. */
  #rival(engine: string, gpus: readonly number[]): string | undefined {
    return gpus.map((gpu) => this.#promised.get(gpu)).find((to) => to && to.engine !== engine)?.pool;
  }

  #promise(engine: string, pool: string, gpus: readonly number[]): void {
    for (const gpu of gpus) if (!this.#promised.has(gpu)) this.#promised.set(gpu, { engine, pool });
  }
}
