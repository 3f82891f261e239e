import { setTimeout as sleep } from "node:timers/promises";
import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import { fillDiskReserve, type ReservePart, releaseDiskReserve } from "../../service/disk-reserve.js";
import { freeSpaceShortfallBytes, hasFreeSpace } from "../../service/free-space.js";
import type { ServiceContext } from "../../service/start-service.js";
import { isDiskFull } from "../../util/disk-space.js";
import { errorMessage } from "../../util/errors.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { LauncherClient } from "../rpc-clients.js";

const TICK_MS = 200;

/** Gives back the disk space that agentbox itself can do without: its caches and its reserve. */
export class SpaceReclaimer {
  readonly #context: ServiceContext;
  readonly #launcher: LauncherClient;
  readonly #mutex = new KeyedMutex();
  #trimming: Promise<void> | undefined;
  #sandboxes = 0;

  constructor(context: ServiceContext, launcher: LauncherClient) {
    this.#context = context;
    this.#launcher = launcher;
  }

  /** Call it before a sandbox starts. A task can run without the reserve, so a failure is only logged. */
  async fillReserve(): Promise<void> {
    const { config, layout, log } = this.#context;
    if (!hasFreeSpace(this.#context)) return;
    await this.#mutex
      .run("fill", () => fillDiskReserve(layout, config.limits.free_space))
      .catch((error) => log.warn(`no disk space was reserved: ${errorMessage(error)}`));
  }

  /** Holds the reserve back while a sandbox starts or runs, since the sandbox would use it up. */
  holdReserveUntil<T>(end: Promise<T>): Promise<T> {
    this.#sandboxes++;
    return end.finally(() => this.#sandboxes--);
  }

  /** Tries to bring the disk back to `limits.free_space`. It does nothing while there is that much. */
  reclaim(): Promise<void> {
    if (hasFreeSpace(this.#context)) return Promise.resolve();
    this.#releaseIfFull("tasks");
    this.#trimming ??= this.#trimCaches().finally(() => {
      this.#trimming = undefined;
    });
    return this.#trimming;
  }

  /** The same for a user's command that ends a task or removes files. */
  reclaimForCommand(): Promise<void> {
    this.#releaseIfFull("tasks");
    this.#releaseIfFull("commands");
    return this.reclaim();
  }

  /** For a step that did not fit, which may need far more than `limits.free_space`. */
  async emptyCaches(): Promise<void> {
    if (this.#sandboxes === 0 && !hasFreeSpace(this.#context)) releaseDiskReserve(this.#context.layout, "tasks");
    await this.#evict(Number.MAX_SAFE_INTEGER);
  }

  /** Whether sandboxes must stop. The caches go first, unless half of `limits.free_space` is used up meanwhile. */
  async isOutOfSpace(): Promise<boolean> {
    const reclaimed = this.reclaim().then(() => true);
    const canWait = (): boolean => freeSpaceShortfallBytes(this.#context) < this.#context.config.limits.free_space / 2;
    while (!hasFreeSpace(this.#context) && canWait() && !(await Promise.race([reclaimed, sleep(TICK_MS, false)])));
    return !hasFreeSpace(this.#context);
  }

  #releaseIfFull(part: ReservePart): void {
    const { layout } = this.#context;
    if (this.#sandboxes === 0 && isDiskFull(layout.dataDir)) releaseDiskReserve(layout, part);
  }

  /** An entry may free less than its size, because tasks share its packs. */
  async #trimCaches(): Promise<void> {
    while (!hasFreeSpace(this.#context) && (await this.#evict(freeSpaceShortfallBytes(this.#context))) > 0);
  }

  async #evict(bytes: number): Promise<number> {
    const { log } = this.#context;
    try {
      const evicted = await this.#launcher("evict_caches", { bytes });
      if (evicted.bytes > 0) log.info(evicted, "cache entries were removed to free disk space");
      return evicted.bytes;
    } catch (error) {
      if (!isDaemonOrEngineUnavailable(error)) log.warn(`the caches were not trimmed: ${errorMessage(error)}`);
      return 0;
    }
  }
}
