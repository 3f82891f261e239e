import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import type { V1PersistentVolumeClaim, V1Pod } from "@kubernetes/client-node";
import { AgentboxError, isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import { gitAndWorkspaceApi } from "../../../contract/internal/launcher-api.js";
import type { ServiceContext } from "../../../service/start-service.js";
import { KeyedMutex } from "../../../util/keyed-mutex.js";
import type { DiskUse, Executor, RunSpec } from "../../executor-interfaces.js";
import type { GitStepRunner } from "../../repositories/git-operation-interfaces.js";
import { ConversationObjectStore } from "../../repositories/object-store.js";
import type { Cluster } from "./api/cluster.js";
import { collectRun } from "./collect-run.js";
import { sessionsDir } from "./environment-and-session-archives.js";
import { createGatewayLocator } from "./gateway-address.js";
import { runPodManifest, volumeClaimManifest } from "./manifests.js";
import { RUN_LABEL, runPodAndClaimName } from "./names-and-labels.js";
import { MEASURE_VOLUME_REQUEST } from "./output-follower.js";
import { planRun } from "./plan-run.js";
import { PodManager } from "./pod-manager.js";
import { probeContainment } from "./probe-containment.js";
import { RunImages } from "./run-images.js";
import { RunRecords } from "./run-records.js";
import { RunVolumes } from "./run-volumes.js";
import { PodSandboxManager } from "./sandbox-manager.js";
import { SandboxMonitor } from "./sandbox-monitor.js";
import { listEnvironments, removeEnvironment, saveEnvironment } from "./saved-environments.js";

export interface KubernetesExecutor extends Executor {
  /** Fails as `containment_unavailable` unless the NetworkPolicy is enforced. */
  probeContainment(signal: AbortSignal): Promise<void>;
  /** A run's objects, for a dry run. The pod is a check's, unless a spec is given. */
  samplePod(spec?: RunSpec): V1Pod;
  sampleClaim(): V1PersistentVolumeClaim;
  /** Leaves the sandboxes running, under their own deadlines. */
  close(): void;
}

const SAMPLE_RUN = "0".repeat(12);
const SAMPLE_SPEC: RunSpec = {
  kind: "check",
  command: "true",
  user: "",
  handle: "",
  services: [],
  env: {},
  timeoutMs: 1000,
};

/** Runs each sandbox in a pod with a volume of its own. `steps` runs git on what no agent has touched. */
export function createKubernetesExecutor(
  context: ServiceContext,
  cluster: Cluster,
  steps: GitStepRunner,
): KubernetesExecutor {
  const { config, layout, log } = context;
  const images = new RunImages(config);
  const helperImage = images.builtIn.helper;
  const records = new RunRecords(layout);
  const mutex = new KeyedMutex();
  const probes = new Set<string>();
  // It comes before the subscription of `PodManager`, so that whoever waits for a change finds its record up to date.
  const unsubscribe = cluster.pods.subscribe((pod, deleted) => {
    try {
      onPodChange(pod, deleted);
    } catch (err) {
      log.warn({ err, pod: pod.metadata?.name }, "a pod's change was not recorded");
    }
  });
  const pods = new PodManager(cluster, log);
  const volumes = new RunVolumes({ config, cluster, pods, records, helperImage });
  const monitor = new SandboxMonitor({ config, layout, log, pods, records, volumes });
  const findGateway = createGatewayLocator(config.kubernetes, cluster);
  const parts = { config, layout, cluster, pods, records, volumes, images, monitor, mutex, steps, findGateway };
  const sandboxes = new PodSandboxManager(parts);

  function onPodChange(pod: V1Pod, deleted: boolean): void {
    const { name = "", labels: { [RUN_LABEL]: run = "" } = {} } = pod.metadata ?? {};
    if (name === runPodAndClaimName(config, run)) monitor.observe(run, pod, deleted);
    // A call that timed out may still make its pod, and a launcher may die during a probe.
    if (deleted || records.find(run)?.hasClaim || probes.has(run)) return;
    pods.delete(name).catch((err: unknown) => log.warn({ err, pod: name }, "a pod that no run owns was not deleted"));
  }

  async function remove(run: string): Promise<void> {
    if (!records.find(run)) return;
    await sandboxes.remove(run);
    await mutex.run(run, async () => {
      await volumes.remove(run);
      records.remove(run);
    });
  }

  return {
    capabilities: {
      locateVolume: (run) =>
        records.find(run)?.hasClaim ? `the volume claim ${runPodAndClaimName(config, run)}` : undefined,
    },
    // The pod is made by `start`, which knows its image and its services.
    prepare: (ref, checkout) =>
      mutex.run(ref.run, () => {
        const prepared = records.find(ref.run)?.checkout?.commit;
        if (prepared === checkout.commit) return;
        if (prepared)
          throw new AgentboxError("wrong_state", `Run ${ref.run} already has a workspace, at another commit.`);
        new ConversationObjectStore(layout, ref).requireCommit(checkout.commit);
        records.add({ user: ref.user, handle: ref.handle, run: ref.run, checkout });
      }),
    start: (run, getSpec) => sandboxes.start(run, getSpec),
    wait: (run, signal) => sandboxes.wait(run, signal),
    stop: (run, options) => sandboxes.stop(run, options?.skipGrace),
    removeSandbox: (run) => sandboxes.remove(run),
    collect: ({ run }, options) =>
      mutex.run(run, async () => {
        const record = records.require(run);
        const keepOnlyClaim = async (error: unknown): Promise<never> => {
          // The server keeps the volume of a failed collection for weeks, and a pod would hold its node's room as long.
          if (!isDaemonOrEngineUnavailable(error)) await volumes.deletePods(run);
          throw error;
        };
        const collected = record.collected ?? (await collectRun(parts, record, options).catch(keepOnlyClaim));
        records.update(run, { collected });
        // The run's check may be waiting for this room in the namespace's quota.
        await volumes.remove(run);
        return collected;
      }),
    measure: async ({ run }): Promise<DiskUse> => {
      const { launch, hasClaim, termination } = records.require(run);
      if (!launch || !hasClaim) return { bytes: 0 };
      if (!termination) return monitor.diskUse(run);
      const result = gitAndWorkspaceApi.measure_growth.response;
      return mutex.run(run, () =>
        volumes.use(run, (commands) => commands.step("measure", MEASURE_VOLUME_REQUEST, result)),
      );
    },
    remove: ({ run }) => remove(run),
    removeConversation: async (conversation): Promise<void> => {
      for (const { user, handle, run } of records.list()) {
        if (user === conversation.user && handle === conversation.handle) await remove(run);
      }
      await rm(sessionsDir(layout, conversation), { recursive: true, force: true });
    },
    list: async () => sandboxes.list(),
    saveEnvironment: ({ run }, project) => mutex.run(run, () => saveEnvironment(parts, run, project)),
    // They are on the run's volume, and go with it.
    removeEnvironmentChanges: async (): Promise<void> => {},
    removeEnvironment: (id) => removeEnvironment(layout, id),
    listEnvironments: async () => listEnvironments(layout),
    checkAgent: async (agent) => images.agentVersion(agent),
    imageId: async (name) => images.forProject(name).image,

    probeContainment: (signal): Promise<void> => {
      const run = randomBytes(6).toString("hex");
      probes.add(run);
      return probeContainment(parts, run, signal).finally(() => probes.delete(run));
    },
    samplePod: (spec = SAMPLE_SPEC): V1Pod => {
      const plan = planRun(config, images, SAMPLE_RUN, spec);
      return runPodManifest(config, { run: SAMPLE_RUN, plan, helperImage, gatewayHost: "127.0.0.1" });
    },
    sampleClaim: () => volumeClaimManifest(config, SAMPLE_RUN),
    close: (): void => {
      unsubscribe();
      monitor.close();
    },
  };
}
