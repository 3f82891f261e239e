import { setTimeout as delay } from "node:timers/promises";
import { AgentboxError } from "../contract/errors.js";
import type { Progress } from "../contract/public/results.js";
import type { CallOptions } from "../rpc/call.js";

const RETRY_MS = 250;

type Patience = CallOptions & { reconnectMs: number };

/** What a wait last heard from the daemon, and for how long it may go on calling one that is lost. */
export class Contact {
  latest: Progress | undefined;
  readonly #patience: Patience;
  readonly #deadline: number;
  #lostAt: number | undefined;

  constructor(patience: Patience, deadline: number, latest?: Progress) {
    this.#patience = patience;
    this.#deadline = deadline;
    this.latest = latest;
  }

  readonly heard = (progress: Progress): void => {
    this.#lostAt = undefined;
    this.latest = progress;
    this.#patience.onProgress?.(progress);
  };

  /** Pauses before the next call, or gives up with `sentence`. */
  async lost(cause: unknown, sentence: string): Promise<void> {
    const { reconnectMs, signal, onProgress } = this.#patience;
    if (this.latest && this.#lostAt === undefined) {
      onProgress?.({ ...this.latest, message: "agentbox does not answer; trying again." });
    }
    this.#lostAt ??= performance.now();
    if (performance.now() >= Math.min(this.#lostAt + reconnectMs, this.#deadline)) {
      throw new AgentboxError("daemon_unavailable", sentence, { cause });
    }
    await delay(RETRY_MS, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}
