import type { Config } from "../../config/schema.js";
import { type Clock, systemClock } from "./clock.js";
import { decide } from "./decide.js";
import { Line } from "./line.js";
import { modelsOn, poolOf, shareOf } from "./pools.js";
import { Shares } from "./shares.js";
import type { Claim, Engine, EnginePhase, Pool, State } from "./state.js";

/** Told of every step in an engine's life, and does the work of those that a decision began. */
export type EngineListener = (engine: Engine, step: EnginePhase | "gone") => void;

/** Holds the queues, the leases and the engines, and applies `decide` whenever one changes. It does no I/O. */
export class Scheduler {
  readonly #config: Config;
  readonly #clock: Clock;
  readonly #lines = new Map<string, Line>();
  readonly #shareOf = (user: string): number => shareOf(this.#config, user);
  readonly #host = new Shares(this.#shareOf);
  readonly #lineOfRun = new Map<string, Line>();
  readonly #engines = new Map<string, Engine>();
  readonly #obstacles = new Map<number, string>();
  readonly #listeners: EngineListener[] = [];
  readonly #watchers: (() => void)[] = [];
  /** Undefined until the engines of the last server have been adopted. */
  #hostGpus: readonly number[] | undefined;
  #cancelAlarm: (() => void) | undefined;
  #due = false;
  #closed = false;

  constructor(config: Config, clock: Clock = systemClock) {
    this.#config = config;
    this.#clock = clock;
  }

  /**
   * Resolves once the run holds a slot, and with it a lease if its model needs one. `onWait` hears the first reason,
   * and every later one once the run is near the head of its line; `waitReason` is always current.
   */
  acquire(claim: Claim, signal: AbortSignal, onWait: (reason: string) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.holds(claim.run)) return resolve();
      const leave = (): void => {
        this.release(claim.run);
        reject(signal.reason);
      };
      const grant = (): void => {
        signal.removeEventListener("abort", leave);
        resolve();
      };
      signal.addEventListener("abort", leave, { once: true });
      // A step that is repeated asks again, and must not stand in line twice.
      this.release(claim.run);
      // With the spread first, V8 gives each waiter a shape of its own, and a long line then slows every look at one.
      this.#enter(claim).join({ grant, onWait, ...claim });
      this.#reconsider();
    });
  }

  /** Records a slot that was granted before a restart. */
  restore(claim: Claim): void {
    this.#enter(claim).hold(claim);
  }

  release(run: string): void {
    this.#lineOfRun.get(run)?.leave(run, this.#clock.now());
    if (this.#lineOfRun.delete(run)) this.#reconsider();
  }

  waitReason(run: string): string | undefined {
    return this.#lineOfRun.get(run)?.waitReason(run);
  }

  holds(run: string): boolean {
    return this.#lineOfRun.get(run)?.holders.has(run) ?? false;
  }

  holders(pool: string): string[] {
    return [...(this.#lines.get(pool)?.holders.keys() ?? [])];
  }

  /** The user of each holder. */
  usersOf(pool: string): string[] {
    return [...(this.#lines.get(pool)?.holders.values() ?? [])];
  }

  load(pool: string): { used: number; queued: number } {
    const line = this.#lines.get(pool);
    return { used: line?.holders.size ?? 0, queued: line?.length ?? 0 };
  }

  pool(name: string): Pool {
    return poolOf(this.#config, name, this.#hostGpus);
  }

  get engines(): ReadonlyMap<string, Engine> {
    return this.#engines;
  }

  get obstacles(): ReadonlyMap<number, string> {
    return this.#obstacles;
  }

  onEngine(listener: EngineListener): void {
    this.#listeners.push(listener);
  }

  /** `watcher` is called after each decision, and so after every change of an engine or a lease. */
  onDecision(watcher: () => void): void {
    this.#watchers.push(watcher);
  }

  /** No lease is granted before the first call. */
  setHostGpus(gpus: readonly number[]): void {
    this.#hostGpus = gpus;
    this.#reconsider();
  }

  /** Replaces what is known against these GPUs. */
  setObstacles(gpus: readonly number[], found: ReadonlyMap<number, string>): void {
    for (const gpu of gpus) this.#obstacles.delete(gpu);
    for (const [gpu, reason] of found) this.#obstacles.set(gpu, reason);
    this.#reconsider();
  }

  addEngine(engine: Pick<Engine, "id" | "gpus" | "retiring">, phase: EnginePhase): void {
    this.#engines.set(engine.id, { ...engine, phase, since: 0, idleMs: this.#idleMs(engine.id) });
    this.advance(engine.id, phase);
  }

  /** Follows a reload. An outdated engine serves the runs that hold it, and is then replaced. */
  reconfigure(isOutdated: (engine: Engine) => boolean): void {
    for (const [id, engine] of this.#engines) {
      this.#engines.set(id, { ...engine, idleMs: this.#idleMs(id), retiring: engine.retiring || isOutdated(engine) });
    }
    this.#reconsider();
  }

  advance(id: string, step: EnginePhase | "gone"): void {
    const known = this.#engines.get(id);
    if (!known) return;
    const engine = step === "gone" ? known : { ...known, phase: step, since: this.#clock.now() };
    if (step === "gone") this.#engines.delete(id);
    else this.#engines.set(id, engine);
    this.#reconsider();
    for (const listener of this.#listeners) listener(engine, step);
  }

  /** Decides nothing more, and so leaves every engine as it is for the next server. */
  close(): void {
    this.#closed = true;
    this.#cancelAlarm?.();
  }

  #idleMs(engine: string): number {
    return Math.max(0, ...modelsOn(this.#config, engine).map(([, model]) => model.idle_timeout));
  }

  #enter({ run, pool }: Claim): Line {
    const line = this.#lines.get(pool) ?? new Line(this.#shareOf, this.pool(pool).agents ? this.#host : undefined);
    this.#lines.set(pool, line);
    this.#lineOfRun.set(run, line);
    return line;
  }

  #state(): State {
    const queues = [...this.#lines].map(([name, line]) => ({
      pool: this.pool(name),
      ...line.view(),
      held: line.holders.size,
      servedAt: line.servedAt,
    }));
    return {
      queues,
      standings: new Map(
        queues.flatMap(({ users }) => [...users.keys()].map((user) => [user, this.#host.standing(user)])),
      ),
      engines: [...this.#engines.values()],
      obstacles: this.#obstacles,
      adopted: this.#hostGpus !== undefined,
      maxAgents: this.#config.limits.max_agents,
      maxWaitMs: this.#config.limits.max_wait,
    };
  }

  /** Changes that come together, as at a restart, get one decision. */
  #reconsider(): void {
    if (this.#due) return;
    this.#due = true;
    this.#clock.after(0, () => {
      this.#due = false;
      if (!this.#closed) this.#apply();
    });
  }

  #apply(): void {
    const now = this.#clock.now();
    const { grants, reasons, clear, load, drop, stop, wakeAt } = decide(this.#state(), now);
    for (const [pool, count] of grants) this.#lines.get(pool)?.grant(count);
    for (const id of drop) this.advance(id, "gone");
    for (const id of stop) this.advance(id, "stopping");
    for (const id of load) this.advance(id, "starting");
    for (const engine of clear) this.addEngine(engine, "clearing");
    for (const [pool, reason] of reasons) this.#lines.get(pool)?.tell(reason);
    this.#cancelAlarm?.();
    this.#cancelAlarm = wakeAt === undefined ? undefined : this.#clock.after(wakeAt - now, () => this.#reconsider());
    for (const watcher of this.#watchers) watcher();
  }
}
