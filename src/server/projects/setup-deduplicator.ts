import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { FairSemaphore } from "../scheduler/slot-queue.js";
import type { SetupProgress } from "../task-events.js";

type OnProgress = (progress: SetupProgress) => void;
type Work = (run: string, signal: AbortSignal, onProgress: OnProgress) => Promise<void>;

interface RunningSetup {
  waiters: Set<OnProgress>;
  abandoned: AbortController;
  done: Promise<void>;
}

/** The set-ups under way. Tasks that need the same one share it, and it is stopped when the last of them leaves. */
export class SetupDeduplicator {
  readonly #byKey = new Map<string, RunningSetup>();
  /** Their run ids, including those that were abandoned and are still cleaning up. */
  readonly #live = new Set<string>();
  readonly #slots: FairSemaphore;

  constructor(slots: FairSemaphore) {
    this.#slots = slots;
  }

  owns(run: string): boolean {
    return this.#live.has(run);
  }

  /** Waits for the set-up with this key, and starts it if it is not running. Rejects when `signal` fires. */
  async join(
    { key, user }: { key: string; user: string },
    signal: AbortSignal,
    work: Work,
    onProgress: OnProgress = () => {},
  ): Promise<void> {
    signal.throwIfAborted();
    const build = this.#byKey.get(key) ?? this.#begin(key, user, work);
    const left = new AbortController();
    build.waiters.add(onProgress);
    try {
      await Promise.race([build.done, once(signal, "abort", { signal: left.signal })]);
      signal.throwIfAborted();
    } finally {
      left.abort();
      build.waiters.delete(onProgress);
      if (build.waiters.size === 0) {
        this.#byKey.delete(key);
        build.abandoned.abort();
        // A task that has ended leaves no container behind.
        await build.done.catch(() => {});
      }
    }
  }

  #begin(key: string, user: string, work: Work): RunningSetup {
    const run = randomBytes(6).toString("hex");
    const abandoned = new AbortController();
    const waiters: RunningSetup["waiters"] = new Set();
    const announce: OnProgress = (progress) => {
      for (const onProgress of waiters) onProgress(progress);
    };
    const done = this.#slots
      .use(user, abandoned.signal, () => work(run, abandoned.signal, announce))
      .finally(() => this.#live.delete(run));
    const build = { waiters, abandoned, done };
    this.#live.add(run);
    this.#byKey.set(key, build);
    return build;
  }
}
