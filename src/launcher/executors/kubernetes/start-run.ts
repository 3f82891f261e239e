import { randomBytes } from "node:crypto";
import type { V1Pod } from "@kubernetes/client-node";
import { z } from "zod";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { AgentboxError, isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import { relayGreeting } from "../../../contract/internal/relay-protocol.js";
import type { NetworkIsolationProbe } from "../../../helper/step-types.js";
import { sha256Hex } from "../../../util/digest.js";
import { ensureDir, writeFileDurably } from "../../../util/files.js";
import { formatDuration } from "../../../util/units.js";
import type { RunSpec } from "../../executor-interfaces.js";
import { LABEL_KEYS } from "../sandbox/container-names.js";
import { parseInitStatus } from "../sandbox/init-process.js";
import { QUOTED_SERVICE_BYTES, serviceEndedError, serviceNotReadyError } from "../sandbox/service-failures.js";
import type { Cluster } from "./api/cluster.js";
import { HELPER_CONTAINER, PREPARE_CONTAINER, PREPARED_FILE, runPodManifest } from "./manifests.js";
import { runPodAndClaimName } from "./names-and-labels.js";
import { type ImageEnvByContainer, planRun, type RunPlan, toolchainDir } from "./plan-run.js";
import type { PodCommands } from "./pod-commands.js";
import { type PodManager, PodPendingError } from "./pod-manager.js";
import {
  areAllContainersRunning,
  containerState,
  describeLostNode,
  hasContainerStarted,
  podLostDeadline,
} from "./pod-status.js";
import { prepareRunVolume } from "./prepare-run-volume.js";
import type { RunImages } from "./run-images.js";
import type { RunRecords, SandboxLaunchRecord } from "./run-records.js";
import type { RunVolumes } from "./run-volumes.js";

export interface StartRunDeps {
  config: Config;
  layout: DataDirLayout;
  cluster: Cluster;
  pods: PodManager;
  records: RunRecords;
  volumes: RunVolumes;
  images: RunImages;
  findGateway(): Promise<NetworkIsolationProbe>;
}

interface Start {
  run: string;
  spec: RunSpec;
  plan: RunPlan;
  /** Fires when the run is stopped. */
  signal: AbortSignal;
}

const startedSchema = z.object({
  failed: z.object({ service: z.int(), status: z.string(), output: z.string(), testOutput: z.string() }).optional(),
});

/** A pod on a lost node keeps its name and its volume, so no other can take its place. */
function assertNodeAnswers(pod: V1Pod | undefined, timeoutMs: number): void {
  const lostForMs = Date.now() - ((pod && podLostDeadline(pod)) ?? Number.POSITIVE_INFINITY);
  if (!pod || lostForMs < 0) return;
  if (lostForMs < timeoutMs) throw new PodPendingError(describeLostNode(pod));
  throw new AgentboxError(
    "interrupted",
    `The run could not start for ${formatDuration(timeoutMs)}. ${describeLostNode(pod)}`,
  );
}

/** Brings a pod as far as containers that wait for their start scripts, and gives its uid. */
async function preparePod(parts: StartRunDeps, { run, spec, plan, signal }: Start): Promise<string | undefined> {
  const { config, layout, cluster, pods, records, volumes, images } = parts;
  const name = runPodAndClaimName(config, run);
  const probe = await parts.findGateway();
  assertNodeAnswers(pods.get(name), config.kubernetes.volume_timeout);
  if (!pods.get(name)) {
    await pods.withBackoff(name, async () => {
      await volumes.create(run);
      const input = { run, plan, helperImage: images.builtIn.helper, gatewayHost: probe.host };
      await cluster.createPod(runPodManifest(config, input));
    });
  }
  const pod = await pods.untilStarted(name, (each) => hasContainerStarted(each, PREPARE_CONTAINER), signal);
  const uid = pod.metadata?.uid;
  if (containerState(pod, PREPARE_CONTAINER).running) {
    const prepare = async (commands: PodCommands): Promise<void> => {
      // A repeat must not empty the volume under containers that are about to start.
      if (records.require(run).preparedIn !== uid) {
        await prepareRunVolume(commands, layout, { record: records.require(run), spec, plan, probe });
        records.update(run, { preparedIn: uid });
      }
      // The container may end before the command has answered. If the command was lost, the next try repeats it.
      await commands.read("release", ["touch", PREPARED_FILE]).catch((error: unknown) => {
        if (!isDaemonOrEngineUnavailable(error)) throw error;
      });
    };
    await pods.use(name, PREPARE_CONTAINER, prepare, signal);
  }
  await pods.untilStarted(name, areAllContainersRunning, signal);
  return uid;
}

/** A container shows its image's variables while it waits. The kubelet's own are left out. */
async function readImageEnv(
  { config, pods }: StartRunDeps,
  { run, plan, signal }: Start,
): Promise<ImageEnvByContainer> {
  const found: ImageEnvByContainer = {};
  for (const { name } of [plan.sandbox, ...plan.services].filter(({ needsImageEnv }) => needsImageEnv)) {
    const read = (commands: PodCommands): Promise<string> =>
      commands.read("environment", ["cat", "/proc/self/environ"]);
    const text = await pods.use(runPodAndClaimName(config, run), name, read, signal);
    found[name] = text.split("\0").filter((entry) => entry && !/^(KUBERNETES_\w+|HOSTNAME)=/.test(entry));
  }
  return found;
}

function describeLaunch({ spec, plan }: Start, podUid: string | undefined): SandboxLaunchRecord {
  return {
    podUid,
    kind: spec.kind,
    isCollected: spec.kind === "setup" || (spec.kind === "agent" && !spec.readOnly),
    lifetimeMs: Number(plan.sandbox.spec.labels[LABEL_KEYS.lifetimeMs]),
    services: plan.services.map(({ service }) => service),
    session: spec.kind === "agent" && spec.launch.sessionDir ? spec.firstRun : undefined,
    prefix:
      spec.kind === "setup" && "toolchain" in spec.install ? toolchainDir(spec.install.toolchain.tool) : undefined,
  };
}

/** Makes the token with which the run's pod reaches its socket, unless the run is a check, which has none. */
function issueRelayToken({ layout, records }: StartRunDeps, { run, spec }: Start): string | undefined {
  if (spec.kind === "check") return undefined;
  // An interrupted start may have handed it to the pod already.
  const { relayToken = randomBytes(24).toString("base64url") } = records.require(run);
  records.update(run, { relayToken });
  ensureDir(layout.runDir(run), 0o700);
  writeFileDurably(layout.runFile(run, "relay-token.sha256"), sha256Hex(relayToken));
  return relayGreeting(run, relayToken);
}

async function startSandbox(parts: StartRunDeps, start: Start, plan: RunPlan): Promise<void> {
  const name = runPodAndClaimName(parts.config, start.run);
  const request = {
    files: plan.files,
    services: plan.services.map(({ script, dir, readyTimeoutMs }) => ({ ...script, dir, readyTimeoutMs })),
    sandbox: plan.sandbox.script,
    greeting: issueRelayToken(parts, start),
    quotedBytes: QUOTED_SERVICE_BYTES,
  };
  const step = (commands: PodCommands): Promise<z.output<typeof startedSchema>> =>
    commands.step("start-sandbox", request, startedSchema);
  const { failed } = await parts.pods.use(name, HELPER_CONTAINER, step, start.signal);
  const service = failed && plan.services[failed.service];
  if (!service) return;
  // No sandbox ran, so nothing of the volume is wanted.
  parts.records.update(start.run, { launch: undefined, termination: undefined });
  const { terminated } = containerState(parts.pods.get(name), service.name);
  if (!failed.status && !terminated) {
    throw serviceNotReadyError(service.service, service.readyTimeoutMs, failed.testOutput, failed.output);
  }
  const end = {
    name: service.service,
    outOfMemory: terminated?.reason === "OOMKilled",
    status: parseInitStatus(failed.status, 0),
  };
  throw serviceEndedError(end, failed.output);
}

/**
 * Takes a run from its record to a running sandbox, and goes on from wherever an earlier try was cut off. Until the
 * launch is recorded a lost pod is replaced, and after that never.
 */
export async function startRun(parts: StartRunDeps, run: string, spec: RunSpec, signal: AbortSignal): Promise<void> {
  const { config, records, images } = parts;
  const start = { run, spec, signal, plan: planRun(config, images, run, spec) };
  const { launch } = records.require(run);
  const podUid = launch ? launch.podUid : await preparePod(parts, start);
  const plan = planRun(config, images, run, spec, await readImageEnv(parts, start));
  signal.throwIfAborted();
  records.update(run, { launch: describeLaunch(start, podUid) });
  await startSandbox(parts, start, plan);
  records.update(run, { startedAt: Date.now() });
}
