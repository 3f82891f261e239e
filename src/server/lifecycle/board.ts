import { EventEmitter } from "node:events";

/** What is known of running invocations that is not worth storing, and the signal that one has changed. */
export class Board {
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #waitReasons = new Map<string, string>();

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

  waitReason(invocation: string): string | undefined {
    return this.#waitReasons.get(invocation);
  }

  setWaitReason(invocation: string, reason: string | undefined): void {
    if (reason === this.#waitReasons.get(invocation)) return;
    if (reason === undefined) this.#waitReasons.delete(invocation);
    else this.#waitReasons.set(invocation, reason);
    this.changed(invocation);
  }
}
