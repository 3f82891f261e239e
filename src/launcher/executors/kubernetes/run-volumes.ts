import type { Config } from "../../../config/schema.js";
import { AgentboxError } from "../../../contract/errors.js";
import { formatDuration } from "../../../util/units.js";
import type { Cluster } from "./api/cluster.js";
import { graceSeconds, HELPER_CONTAINER, volumeAccessPodManifest, volumeClaimManifest } from "./manifests.js";
import { runPodAndClaimName, volumeAccessPodName } from "./names-and-labels.js";
import type { PodCommands } from "./pod-commands.js";
import { type PodManager, PodPendingError } from "./pod-manager.js";
import { areAllContainersRunning, canExec, describeLostNode, hasEnded, podLostDeadline } from "./pod-status.js";
import type { RunRecords } from "./run-records.js";

interface Parts {
  config: Config;
  cluster: Cluster;
  pods: PodManager;
  records: RunRecords;
  helperImage: string;
}

/** Each run's volume, which outlives its pod. Calls for one run must come one at a time. */
export class RunVolumes {
  readonly #parts: Parts;
  /** Since when a volume has been waited for. A restart gives it the whole time again. */
  readonly #waitingSince = new Map<string, number>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async create(run: string): Promise<void> {
    const { config, cluster, records } = this.#parts;
    if (!records.require(run).hasClaim) records.update(run, { hasClaim: true });
    await cluster.createClaim(volumeClaimManifest(config, run));
  }

  /** Works on the volume in the run's own pod or, if that is gone, in one with no sandbox. */
  async use<T>(run: string, work: (commands: PodCommands) => Promise<T>): Promise<T> {
    const { config, pods } = this.#parts;
    const pod = await this.#open(run).catch((error: unknown) => {
      if (!(error instanceof PodPendingError)) throw error;
      const since = this.#waitingSince.get(run) ?? Date.now();
      this.#waitingSince.set(run, since);
      if (Date.now() - since < config.kubernetes.volume_timeout) throw error;
      const waited = formatDuration(config.kubernetes.volume_timeout);
      throw new AgentboxError("interrupted", `The run's files could not be reached for ${waited}. ${error.message}`);
    });
    this.#waitingSince.delete(run);
    return pods.use(pod, HELPER_CONTAINER, work);
  }

  async deletePods(run: string): Promise<void> {
    const { config, pods } = this.#parts;
    await pods.synced();
    for (const name of [runPodAndClaimName(config, run), volumeAccessPodName(config, run)]) await pods.delete(name);
  }

  /** The cluster keeps the claim until the pods are gone. */
  async remove(run: string): Promise<void> {
    const { config, cluster, records } = this.#parts;
    if (!records.find(run)?.hasClaim) return;
    await this.deletePods(run);
    await cluster.deleteClaim(runPodAndClaimName(config, run));
    records.update(run, { hasClaim: false });
    this.#waitingSince.delete(run);
  }

  async #open(run: string): Promise<string> {
    const { config, cluster, pods, helperImage } = this.#parts;
    const [own, files] = [runPodAndClaimName(config, run), volumeAccessPodName(config, run)];
    await pods.synced();
    if (canExec(pods.get(own), HELPER_CONTAINER)) return own;
    await pods.delete(own, graceSeconds(config.limits.kill_grace));
    // Until its node confirms the end, the sandbox may still be writing. So the pod is never deleted by force.
    for (let pod = pods.get(own); pod && !hasEnded(pod); pod = pods.get(own)) {
      const giveUpAt = podLostDeadline(pod) ?? Date.now() + 1000;
      if (Date.now() >= giveUpAt) throw new PodPendingError(describeLostNode(pod));
      await pods.nextChange(own, giveUpAt);
    }
    if (!pods.get(files)) {
      await pods.withBackoff(files, async () => {
        if (await cluster.hasClaim(own))
          return cluster.createPod(volumeAccessPodManifest(config, { run, helperImage }));
        throw new AgentboxError("interrupted", `The volume claim ${own} was deleted, and the run's files with it.`);
      });
    }
    await pods.untilStarted(files, areAllContainersRunning).catch(async (error: unknown) => {
      // The next try gets a new pod, which may pull its image or have more luck with its node.
      if (!(error instanceof PodPendingError)) await pods.delete(files);
      throw error;
    });
    return files;
  }
}
