import { posix } from "node:path";
import type { V1Container, V1PersistentVolumeClaim, V1Pod, V1Volume, V1VolumeMount } from "@kubernetes/client-node";
import type { Config } from "../../../config/schema.js";
import { SANDBOX_UID } from "../../../contract/identifiers.js";
import { SANDBOX_LAYOUT } from "../../../contract/internal/sandbox-paths.js";
import { HELPER_TMP, VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import { shellQuote } from "../../../util/shell-quote.js";
import { GIB, MIB } from "../../../util/units.js";
import { SANDBOX_HOSTNAME } from "../sandbox/container-names.js";
import { installationLabels, RUN_LABEL, runPodAndClaimName, volumeAccessPodName } from "./names-and-labels.js";
import { type PlannedContainer, type RunPlan, VOLUME_LAYOUT } from "./plan-run.js";

export const PREPARE_CONTAINER = "prepare";
export const HELPER_CONTAINER = "helper";
export const HELPER_PROGRAM = ["node", "/.agentbox/helper/main.js"];
/** The `prepare` container ends once this file is there. */
export const PREPARED_FILE = `${HELPER_TMP}/prepared`;

const START_DIR = "/.agentbox/start";
const RUN_VOLUME = "run";
/** The memory-backed volumes that the `prepare` container sees, each under its name. */
const SCRATCH_DIR = "/.agentbox/scratch";
/** An emptyDir belongs to root and has no sticky bit, which some programs refuse. This folder in it is mounted instead. */
const SCRATCH_SUBPATH = "files";
const HELPER_REQUESTS = { cpu: "50m", memory: `${128 * MIB}` };

const CONFINED = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } };

/** As PID 1, a shell gets no signal that it does not trap. */
function waitForFile(path: string, then = ""): string[] {
  return ["/bin/sh", "-c", `trap 'exit 143' TERM; until [ -e ${path} ]; do sleep 0.1; done; ${then}`];
}

const millicpus = (cpus: number): string => `${Math.ceil(cpus * 1000)}m`;
const memoryVolume = (name: string, bytes: number): V1Volume => ({
  name,
  emptyDir: { medium: "Memory", sizeLimit: `${bytes}` },
});

function helperContainer(config: Config, fields: V1Container, hasVolume = true): V1Container {
  const { cpus, memory } = config.sandbox;
  return {
    workingDir: HELPER_TMP,
    env: Object.entries({ HOME: HELPER_TMP, TMPDIR: HELPER_TMP, LANG: "C.UTF-8" }).map(([name, value]) => ({
      name,
      value,
    })),
    // A tight limit for agents must not keep their work from being collected.
    resources: {
      requests: HELPER_REQUESTS,
      limits: { cpu: millicpus(Math.max(cpus, 1)), memory: `${Math.max(memory, 4 * GIB)}` },
    },
    securityContext: CONFINED,
    ...fields,
    volumeMounts: [
      { name: "helper-tmp", mountPath: HELPER_TMP },
      ...(hasVolume ? [{ name: RUN_VOLUME, mountPath: VOLUME_PATHS.root }] : []),
      ...(fields.volumeMounts ?? []),
    ],
  };
}

function scratchVolumes({ name, spec }: PlannedContainer): { name: string; target: string; sizeBytes: number }[] {
  const shm = spec.shmBytes ? [{ target: "/dev/shm", sizeBytes: spec.shmBytes }] : [];
  return [...spec.tmpfs, ...shm].map((tmpfs, index) => ({ ...tmpfs, name: `${name}-tmp-${index}` }));
}

/** The folders that the `prepare` container must make in the memory-backed volumes, with their modes. */
export function scratchFolderModes({ sandbox, services }: RunPlan): Record<string, number> {
  const isShared = (target: string): boolean => ["/tmp", "/var/tmp", "/dev/shm"].includes(target);
  const volumes = [sandbox, ...services].flatMap(scratchVolumes);
  return Object.fromEntries(
    volumes.map(({ name, target }) => [`${SCRATCH_DIR}/${name}/${SCRATCH_SUBPATH}`, isShared(target) ? 0o1777 : 0o755]),
  );
}

function untrustedContainer(container: PlannedContainer, requests: { cpus: number; memory: number }): V1Container {
  const { name, spec, script } = container;
  const { cpus = requests.cpus, memoryBytes } = spec;
  const start = `${START_DIR}/${posix.basename(script.path)}`;
  const fromVolume = [...spec.mounts, { source: posix.dirname(script.path), target: START_DIR }].map(
    ({ source, target, writable }): V1VolumeMount => ({
      name: RUN_VOLUME,
      subPath: posix.relative(VOLUME_PATHS.root, source),
      mountPath: target,
      readOnly: !writable,
    }),
  );
  const scratch = scratchVolumes(container).map(
    (volume): V1VolumeMount => ({ name: volume.name, subPath: SCRATCH_SUBPATH, mountPath: volume.target }),
  );
  return {
    name,
    image: spec.image,
    command: waitForFile(start, `. ${start}`),
    workingDir: spec.workingDir,
    resources: {
      requests: { cpu: millicpus(Math.min(requests.cpus, cpus)), memory: `${Math.min(requests.memory, memoryBytes)}` },
      limits: { cpu: millicpus(cpus), memory: `${memoryBytes}` },
    },
    securityContext: CONFINED,
    // Anyone may write to this file, which is on the node's own disk. In root's home, uid 64000 cannot reach it.
    terminationMessagePath: "/root/.termination-log",
    // A mount comes after the one that it lies in.
    volumeMounts: [...fromVolume, ...scratch].sort((a, b) => a.mountPath.length - b.mountPath.length),
  };
}

const labelsFor = (config: Config, run: string): Record<string, string> => ({
  ...installationLabels(config),
  [RUN_LABEL]: run,
});

/** What every pod of ours has. It meets the `restricted` level, and has neither a token nor a name server. */
function confinedPod(config: Config, name: string, run: string, spec: NonNullable<V1Pod["spec"]>): V1Pod {
  const { kubernetes, limits } = config;
  const { seccomp_profile: localhostProfile } = kubernetes;
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: labelsFor(config, run) },
    spec: {
      restartPolicy: "Never",
      hostname: SANDBOX_HOSTNAME,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.1"] },
      terminationGracePeriodSeconds: graceSeconds(limits.kill_grace),
      securityContext: {
        runAsNonRoot: true,
        runAsUser: SANDBOX_UID,
        runAsGroup: SANDBOX_UID,
        fsGroup: SANDBOX_UID,
        // Otherwise each mount would change the mode of every file.
        fsGroupChangePolicy: "OnRootMismatch",
        seccompProfile: localhostProfile ? { type: "Localhost", localhostProfile } : { type: "RuntimeDefault" },
      },
      ...(kubernetes.runtime_class && { runtimeClassName: kubernetes.runtime_class }),
      ...(kubernetes.priority_class && { priorityClassName: kubernetes.priority_class }),
      imagePullSecrets: kubernetes.image_pull_secrets.map((secret) => ({ name: secret })),
      nodeSelector: kubernetes.node_selector,
      tolerations: kubernetes.tolerations as NonNullable<typeof spec.tolerations>,
      ...spec,
      volumes: [memoryVolume("helper-tmp", 2 * GIB), ...(spec.volumes ?? [])],
    },
  };
}

/** The kubelet waits longer than init does, so that init can still write how the program ended. */
export function graceSeconds(killGraceMs: number): number {
  return Math.ceil(killGraceMs / 1000) + 5;
}

const claimVolume = (config: Config, run: string): V1Volume => ({
  name: RUN_VOLUME,
  persistentVolumeClaim: { claimName: runPodAndClaimName(config, run) },
});

export function volumeClaimManifest(config: Config, run: string): V1PersistentVolumeClaim {
  const { storage_class: storageClassName, volume_size: bytes } = config.kubernetes;
  return {
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name: runPodAndClaimName(config, run), labels: labelsFor(config, run) },
    spec: {
      accessModes: ["ReadWriteOnce"],
      resources: { requests: { storage: `${bytes}` } },
      ...(storageClassName && { storageClassName }),
    },
  };
}

export interface PodManifestInput {
  run: string;
  helperImage: string;
}

export function runPodManifest(
  config: Config,
  input: PodManifestInput & { plan: RunPlan; gatewayHost: string },
): V1Pod {
  const { run, plan, helperImage: image, gatewayHost } = input;
  const { gateway_port: port, requests } = config.kubernetes;
  const scratch = [plan.sandbox, ...plan.services].flatMap(scratchVolumes);
  const prepare = {
    name: PREPARE_CONTAINER,
    image,
    command: waitForFile(PREPARED_FILE),
    volumeMounts: scratch.map(({ name }) => ({ name, mountPath: `${SCRATCH_DIR}/${name}` })),
  };
  const copyTools = ["/bin/sh", "-c", `cp -Rf ${shellQuote(`${SANDBOX_LAYOUT.tools}/.`)} ${VOLUME_PATHS.tools}`];
  const tools = plan.toolsFrom ? [{ name: "tools", image: plan.toolsFrom, command: copyTools }] : [];
  const relay = [...HELPER_PROGRAM, "relay", gatewayHost, `${port}`, VOLUME_LAYOUT.modelSocket(run)];
  return confinedPod(config, runPodAndClaimName(config, run), run, {
    initContainers: [prepare, ...tools].map((fields) => helperContainer(config, fields)),
    containers: [
      helperContainer(config, { name: HELPER_CONTAINER, image, command: relay }),
      ...plan.services.map((service) => untrustedContainer(service, { ...requests, cpus: requests.cpus / 4 })),
      untrustedContainer(plan.sandbox, requests),
    ],
    volumes: [claimVolume(config, run), ...scratch.map(({ name, sizeBytes }) => memoryVolume(name, sizeBytes))],
  });
}

const idleHelper = (image: string): V1Container => ({
  name: HELPER_CONTAINER,
  image,
  command: ["/bin/sh", "-c", "trap 'exit 0' TERM; sleep infinity & wait"],
});

export function volumeAccessPodManifest(config: Config, { run, helperImage }: PodManifestInput): V1Pod {
  const containers = [helperContainer(config, idleHelper(helperImage))];
  return confinedPod(config, volumeAccessPodName(config, run), run, {
    containers,
    volumes: [claimVolume(config, run)],
  });
}

/** It has a run's labels and no volume. */
export function probePodManifest(config: Config, { run, helperImage }: PodManifestInput): V1Pod {
  const containers = [helperContainer(config, idleHelper(helperImage), false)];
  return confinedPod(config, `${runPodAndClaimName(config, run)}-probe`, run, { containers });
}
