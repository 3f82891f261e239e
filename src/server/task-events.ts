import { EventEmitter } from "node:events";

/** A reason that changes too often to be announced each time is given as the way to read it. */
type WaitReason = string | (() => string | undefined);

export interface SetupProgress {
  /** In agentbox's own words. */
  message: string;
  /** The last line of the set-up's output. Untrusted. */
  output: string | undefined;
}

/** What is known of running invocations that is not worth storing, and the signal that one has changed. */
export class TaskEvents {
  readonly #changes: EventEmitter;
  /** By invocation, then by the run that gave the reason. */
  readonly #waitReasons: Map<string, Map<string, WaitReason>>;
  /** By invocation, the last line of the set-up that it waits for. Untrusted. */
  readonly #setupOutputs: Map<string, string>;
  readonly #run: string;

  constructor(shared?: TaskEvents, run = "") {
    this.#changes = shared ? shared.#changes : new EventEmitter().setMaxListeners(0);
    this.#waitReasons = shared ? shared.#waitReasons : new Map();
    this.#setupOutputs = shared ? shared.#setupOutputs : new Map();
    this.#run = run;
  }

  /** The same board, on which one run's wait reason replaces and clears no other's. */
  forRun(run: string): TaskEvents {
    return new TaskEvents(this, run);
  }

  changed(invocation: string): void {
    this.#changes.emit(invocation);
  }

  /** Returns the way to stop listening. */
  onChange(invocation: string, listener: () => void): () => void {
    this.#changes.on(invocation, listener);
    return (): void => {
      this.#changes.off(invocation, listener);
    };
  }

  /** Why the invocation as a whole waits, or else why this run of it does. */
  waitReason(invocation: string, run = this.#run): string | undefined {
    const reasons = this.#waitReasons.get(invocation);
    const reason = reasons?.get("") ?? reasons?.get(run);
    return typeof reason === "function" ? reason() : reason;
  }

  setupOutput(invocation: string): string | undefined {
    return this.#setupOutputs.get(invocation);
  }

  setSetupProgress(invocation: string, progress: SetupProgress | undefined): void {
    const before = this.setupOutput(invocation);
    if (progress?.output === undefined) this.#setupOutputs.delete(invocation);
    else this.#setupOutputs.set(invocation, progress.output);
    this.setWaitReason(invocation, progress?.message);
    if (progress?.output !== before) this.changed(invocation);
  }

  setWaitReason(invocation: string, reason: WaitReason | undefined): void {
    const reasons = this.#waitReasons.get(invocation) ?? new Map<string, WaitReason>();
    if (reason === reasons.get(this.#run)) return;
    if (reason === undefined) reasons.delete(this.#run);
    else reasons.set(this.#run, reason);
    if (reasons.size > 0) this.#waitReasons.set(invocation, reasons);
    else this.#waitReasons.delete(invocation);
    this.changed(invocation);
  }
}
