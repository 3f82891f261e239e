import { existsSync } from "node:fs";
import { type Failure, isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import { diskSpace, isDiskFull } from "../../../util/disk-space.js";
import { errorMessage } from "../../../util/errors.js";
import { formatBytes } from "../../../util/units.js";
import type { Run } from "../../store/records.js";
import { lowDiskSpaceFailure } from "../disk-full-errors.js";
import { conversationRef, type TaskContext } from "../task-context-helpers.js";

const VOLUME_FULL: Failure = {
  kind: "disk_full",
  message: "The sandbox filled its volume; have it write less, or raise kubernetes.volume_size.",
};
/** A run's own volume does not show in the free space of `data_dir`. Its pod reports by itself, so asking costs little. */
const VOLUME_ESTIMATE_AGE_MS = 15_000;
const MIN_PAUSE_MS = 1000;
/** Measuring takes at most a fifth of the time, however large the workspace. */
const PAUSE_PER_MEASURING_MS = 4;
/** Space that other programs free can hide what a run writes, so the workspace is measured at least this often. */
const MAX_ESTIMATE_AGE_MS = 5 * 60_000;

/**
 * Decides when to measure a workspace, which costs a container. It can hardly grow by more than the disk's free space
 * shrinks, so it is measured only once those drops could add up to the limit. This class does no I/O.
 */
export class WorkspaceGrowthEstimate {
  readonly #limitBytes: number;
  readonly #maxAgeMs: number;
  #atMostBytes: number;
  #freeBytes: number;
  #measuredAt: number;
  #notBefore = 0;

  /** `unwatched` is for a run that has already worked for some time. */
  constructor(
    limitBytes: number,
    start: { freeBytes: number; now: number; unwatched: boolean },
    maxAgeMs = MAX_ESTIMATE_AGE_MS,
  ) {
    this.#maxAgeMs = maxAgeMs;
    this.#limitBytes = limitBytes;
    this.#atMostBytes = start.unwatched ? limitBytes : 0;
    this.#freeBytes = start.freeBytes;
    this.#measuredAt = start.now;
  }

  observe(freeBytes: number): void {
    this.#atMostBytes += Math.max(0, this.#freeBytes - freeBytes);
    this.#freeBytes = freeBytes;
  }

  get couldBeOver(): boolean {
    return this.#atMostBytes >= this.#limitBytes;
  }

  isDue(now: number): boolean {
    return now >= this.#notBefore && (this.couldBeOver || now - this.#measuredAt >= this.#maxAgeMs);
  }

  /** Returns a function that takes the measurement, or undefined if it failed. Space lost meanwhile is added to it. */
  beginMeasuring(startedAt: number): (bytes: number | undefined, now: number) => void {
    const before = this.#atMostBytes;
    this.#notBefore = Number.POSITIVE_INFINITY;
    return (bytes, now): void => {
      this.#notBefore = now + Math.max(MIN_PAUSE_MS, PAUSE_PER_MEASURING_MS * (now - startedAt));
      if (bytes === undefined) return;
      this.#atMostBytes += bytes - before;
      this.#measuredAt = now;
    };
  }
}

type DiskMonitorContext = Pick<
  TaskContext,
  "id" | "store" | "config" | "layout" | "log" | "launcher" | "interrupt" | "disk" | "paces"
>;

/** Enforces `limits.workspace_growth` and `limits.free_space` for one run. Create it before the sandbox starts. */
export class DiskMonitor {
  readonly #task: DiskMonitorContext;
  readonly #run: string;
  readonly #estimate: WorkspaceGrowthEstimate;
  #growthFailure: Failure | undefined;

  constructor(task: DiskMonitorContext, run: Run) {
    this.#task = task;
    this.#run = run.id;
    const { freeBytes } = diskSpace(task.layout.dataDir);
    // An earlier server may have died after it started the sandbox and before it stored that.
    const unwatched = run.startedAt !== undefined || existsSync(task.layout.runFile(run.id, "stdout"));
    const start = { freeBytes, now: Date.now(), unwatched };
    const maxAgeMs = task.config.executor === "kubernetes" ? VOLUME_ESTIMATE_AGE_MS : MAX_ESTIMATE_AGE_MS;
    this.#estimate = new WorkspaceGrowthEstimate(task.config.limits.workspace_growth, start, maxAgeMs);
  }

  /** Resolves with the limit that was exceeded, or with undefined once `stopped` fires. */
  async watch(stopped: AbortSignal): Promise<Failure | undefined> {
    while (await this.#task.paces.disk.nextLook(stopped)) {
      if (this.#growthFailure) return this.#growthFailure;
      // Free space also shows what measuring a folder misses, such as a file that is open but deleted.
      if (await this.#task.disk.isOutOfSpace()) return lowDiskSpaceFailure(this.#task);
      this.#observe();
      // This is not awaited, since free space must be checked while a large workspace is measured.
      if (this.#estimate.isDue(Date.now())) void this.#measure(stopped);
    }
    return undefined;
  }

  /** The disk limit that made a program exit by itself, if it hit one between two checks. */
  async explain({ ended, exit_code, volume_full }: SandboxExit): Promise<Failure | undefined> {
    if (ended !== "exit") return undefined;
    // On a full disk its files and output may be cut short, even if it exited with 0.
    if (volume_full) return VOLUME_FULL;
    if (isDiskFull(this.#task.layout.dataDir)) return lowDiskSpaceFailure(this.#task);
    if (exit_code === 0) return undefined;
    if (await this.#task.disk.isOutOfSpace()) return lowDiskSpaceFailure(this.#task);
    this.#observe();
    if (!this.#growthFailure && this.#estimate.couldBeOver) await this.#measure(this.#task.interrupt);
    return this.#growthFailure;
  }

  #observe(): void {
    this.#estimate.observe(diskSpace(this.#task.layout.dataDir).freeBytes);
  }

  /** Never rejects: a measurement that fails is made again later. */
  async #measure(signal: AbortSignal): Promise<void> {
    const task = this.#task;
    const limitBytes = task.config.limits.workspace_growth;
    const report = this.#estimate.beginMeasuring(Date.now());
    try {
      const { bytes, volume_full } = await task.launcher(
        "measure_growth",
        { ...conversationRef(task), run: this.#run },
        signal,
      );
      report(bytes, Date.now());
      if (volume_full) this.#growthFailure = VOLUME_FULL;
      if (bytes < limitBytes) return;
      const message = `The sandbox wrote ${formatBytes(limitBytes)} or more to its workspace; have it write less, or raise limits.workspace_growth.`;
      this.#growthFailure = { kind: "disk_full", message };
    } catch (error) {
      report(undefined, Date.now());
      if (!signal.aborted && !isDaemonOrEngineUnavailable(error))
        task.log.warn(`a workspace was not measured: ${errorMessage(error)}`);
    }
  }
}
