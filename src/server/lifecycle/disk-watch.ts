import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Failure } from "../../contract/errors.js";
import type { SandboxEnd } from "../../contract/internal/launcher-api.js";
import { diskSpace, isDiskFull } from "../../util/disk-space.js";
import { messageOf } from "../../util/errors.js";
import { formatBytes } from "../../util/units.js";
import type { Run } from "../store/records.js";
import { conversationRef, type Drive, isAway } from "./drive.js";
import { GrowthEstimate } from "./growth.js";
import { hasRoom, noRoomSentence } from "./room.js";

const TICK_MS = 200;

/** Holds one run to `limits.workspace_growth` and `limits.free_space`. Make it before the sandbox starts. */
export class DiskWatch {
  readonly #drive: Drive;
  readonly #run: string;
  readonly #estimate: GrowthEstimate;
  #overgrown: Failure | undefined;

  constructor(drive: Drive, run: Run) {
    this.#drive = drive;
    this.#run = run.id;
    const { freeBytes } = diskSpace(drive.layout.dataDir);
    // An earlier server may have died between the sandbox's start and its record of that.
    const unwatched = run.startedAt !== undefined || existsSync(drive.layout.runFile(run.id, "stdout"));
    const start = { freeBytes, now: Date.now(), unwatched };
    this.#estimate = new GrowthEstimate(drive.config.limits.workspace_growth, start);
  }

  /** Resolves with the limit that was broken, or with nothing once `over` fires. */
  async watch(over: AbortSignal): Promise<Failure | undefined> {
    while (await sleep(TICK_MS, true, { signal: over }).catch(() => false)) {
      if (this.#overgrown) return this.#overgrown;
      // The floor also catches what no walk of a folder sees, such as a file that is open but deleted.
      if (!hasRoom(this.#drive)) return this.#noRoom();
      this.#observe();
      // Not awaited, since the floor must be watched while a large workspace is walked.
      if (this.#estimate.isDue(Date.now())) void this.#measure(over);
    }
    return undefined;
  }

  /** The limit behind a program's own exit, for one that ran into it between two looks. */
  async explain({ ended, exit_code }: SandboxEnd): Promise<Failure | undefined> {
    if (ended !== "exit") return undefined;
    // Its files and its output may be cut short, whatever it says.
    if (isDiskFull(this.#drive.layout.dataDir)) return this.#noRoom();
    if (exit_code === 0) return undefined;
    if (!hasRoom(this.#drive)) return this.#noRoom();
    this.#observe();
    if (!this.#overgrown && this.#estimate.couldBeOver) await this.#measure(this.#drive.halt);
    return this.#overgrown;
  }

  #observe(): void {
    this.#estimate.observe(diskSpace(this.#drive.layout.dataDir).freeBytes);
  }

  #noRoom(): Failure {
    return { kind: "disk_full", message: noRoomSentence(this.#drive) };
  }

  /** Never rejects: a measurement that fails is made again later. */
  async #measure(signal: AbortSignal): Promise<void> {
    const drive = this.#drive;
    const limitBytes = drive.config.limits.workspace_growth;
    const report = this.#estimate.beginMeasuring(Date.now());
    try {
      const { bytes } = await drive.launcher("measure_growth", { ...conversationRef(drive), run: this.#run }, signal);
      report(bytes, Date.now());
      if (bytes < limitBytes) return;
      const message = `The sandbox wrote ${formatBytes(limitBytes)} or more to its workspace; have it write less, or raise limits.workspace_growth.`;
      this.#overgrown = { kind: "disk_full", message };
    } catch (error) {
      report(undefined, Date.now());
      if (!signal.aborted && !isAway(error)) drive.log.warn(`a workspace was not measured: ${messageOf(error)}`);
    }
  }
}
