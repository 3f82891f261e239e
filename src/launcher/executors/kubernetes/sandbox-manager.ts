import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import type { KeyedMutex } from "../../../util/keyed-mutex.js";
import type { RunSpec } from "../../executor-interfaces.js";
import { assertRunNotStopped, setRunMarker } from "../sandbox/run-markers.js";
import { graceSeconds } from "./manifests.js";
import { runPodAndClaimName } from "./names-and-labels.js";
import type { SandboxMonitor } from "./sandbox-monitor.js";
import { type StartRunDeps, startRun } from "./start-run.js";

interface Parts extends StartRunDeps {
  monitor: SandboxMonitor;
  /** By run. */
  mutex: KeyedMutex;
}

const NO_SANDBOX: SandboxExit = { ended: "killed", out_of_memory: false };

/** Each run's sandbox. All state is in the cluster and the run's record, so any call may be repeated. */
export class PodSandboxManager {
  readonly #parts: Parts;
  readonly #starts = new Map<string, AbortController>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  start(run: string, getSpec: () => RunSpec): Promise<void> {
    const { config, layout, pods, records, monitor, mutex } = this.#parts;
    return mutex.run(run, async () => {
      await pods.synced();
      assertRunNotStopped(run, layout.runDir(run));
      if (records.find(run)?.startedAt || monitor.observe(run, pods.get(runPodAndClaimName(config, run)))) return;
      const spec = getSpec();
      const needsNoCheckout = spec.kind === "setup" && "toolchain" in spec.install;
      if (needsNoCheckout && !records.find(run)) records.add({ user: spec.user, handle: spec.handle, run });
      const stopped = new AbortController();
      this.#starts.set(run, stopped);
      try {
        await startRun(this.#parts, run, spec, stopped.signal);
      } catch (error) {
        assertRunNotStopped(run, layout.runDir(run));
        throw error;
      } finally {
        this.#starts.delete(run);
      }
      monitor.follow(records.require(run));
    });
  }

  async wait(run: string, signal: AbortSignal): Promise<SandboxExit> {
    const { pods, records, monitor, mutex } = this.#parts;
    // The lock keeps a start that is under way from being mistaken for one that failed.
    const record = await mutex.run(run, () => records.find(run));
    if (!record?.launch || record.sandboxRemoved) return NO_SANDBOX;
    if (record.end) return record.end;
    await pods.synced();
    monitor.follow(records.find(run) ?? record);
    await monitor.untilTerminated(run, signal);
    return (await mutex.run(run, () => monitor.finish(run))) ?? NO_SANDBOX;
  }

  /** A pod's containers can be signalled only by deleting it. Its volume stays. */
  async stop(run: string, skipGrace = false): Promise<void> {
    const { config, layout, pods, records, monitor, mutex } = this.#parts;
    const name = runPodAndClaimName(config, run);
    try {
      setRunMarker(layout.runDir(run), "fenced");
    } finally {
      // This must happen even if the disk is too full for the marker.
      this.#starts.get(run)?.abort();
      await mutex.run(run, async () => {
        const record = records.find(run);
        if (!record?.hasClaim) return;
        await pods.synced();
        if (monitor.observe(run, pods.get(name))) return;
        await pods.delete(name, skipGrace || !record.launch ? undefined : graceSeconds(config.limits.kill_grace));
      });
    }
    await monitor.untilTerminated(run);
  }

  /** A pod whose sandbox has ended stays if its files will be collected, which saves starting another. */
  async remove(run: string): Promise<void> {
    const { records, volumes, monitor, mutex } = this.#parts;
    await this.stop(run, true);
    await mutex.run(run, async () => {
      await monitor.stopFollowing(run);
      const record = records.find(run);
      if (!record?.hasClaim || record.sandboxRemoved) return;
      if (!record.launch) await volumes.remove(run);
      else if (!record.launch.isCollected) await volumes.deletePods(run);
      records.update(run, { sandboxRemoved: true });
    });
  }

  list(): string[] {
    return this.#parts.records
      .list()
      .flatMap(({ run, hasClaim, sandboxRemoved }) => (hasClaim && !sandboxRemoved ? [run] : []));
  }
}
