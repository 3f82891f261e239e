import type { ContainerCreateOptions, HostConfig, MountSettings } from "dockerode";
import { type ContainerRole, LABEL_KEYS, SANDBOX_HOSTNAME } from "../../sandbox/container-names.js";
import type { ContainerSpec, Mount, Overlay } from "../../sandbox/container-spec.js";
import {
  type EngineInfo,
  findMissingCgroupController,
  hasSecurityOption,
  isSnap,
  SNAP_UNSUPPORTED_REASON,
} from "./engine-info.js";
import { findRuntime, gvisorFlagProblems, sharedLoopbackProblem } from "./runtimes.js";

/**
 * Under SELinux, a labelled container could neither read a mount nor connect to the gateway's socket. Relabelling would
 * change the user's repository, and would not help with the socket. Without SELinux the option does nothing.
 */
export const SECURITY_OPTIONS = ["no-new-privileges", "label=disable"];

const NO_CORE_FILES = { Name: "core", Soft: 0, Hard: 0 };

/** Why this engine cannot confine the container. Docker itself would drop a limit with no more than a warning. */
export function containmentProblem(
  info: EngineInfo,
  spec: Pick<ContainerSpec, "cpus" | "runtime" | "loopbackOf">,
): string | undefined {
  if (isSnap(info)) {
    return `Docker from snap is not supported: ${SNAP_UNSUPPORTED_REASON}; \`agentbox doctor\` says how to replace it.`;
  }
  if (!hasSecurityOption(info, "seccomp")) {
    return "The Docker engine has no seccomp support, which every sandbox needs; use an engine and a kernel that have it.";
  }
  const remapping = ["rootless", "userns"].find((name) => hasSecurityOption(info, name));
  if (remapping) {
    const mode = remapping === "rootless" ? "is rootless" : "has userns-remap on";
    return `The Docker engine ${mode}, so its containers cannot act as a repository's owner; point DOCKER_HOST at a rootful engine without userns-remap.`;
  }
  const missing = findMissingCgroupController(info, Boolean(spec.cpus));
  if (missing)
    return `The Docker engine cannot set a ${missing} limit; enable the kernel's ${missing} cgroup controller.`;
  const runtimes = Object.keys(info.Runtimes ?? {});
  if (spec.runtime && !runtimes.includes(spec.runtime)) {
    return `The Docker engine has no runtime named ${JSON.stringify(spec.runtime)}; install it, or set sandbox.runtime to one of: ${runtimes.join(", ")}.`;
  }
  const runtime = findRuntime(info, spec.runtime);
  const causes = gvisorFlagProblems(runtime).map(({ cause }) => cause);
  if (causes.length > 0) {
    return `gVisor (${runtime.name}) ${causes.join(". It ")}; \`agentbox doctor\` says how to correct its flags.`;
  }
  return spec.loopbackOf ? sharedLoopbackProblem(info, spec.runtime) : undefined;
}

/** A volume without a name, which the engine removes with its container. */
function overlayVolume({ source, target, writable }: Mount, overlay: Overlay, spec: ContainerSpec): MountSettings {
  const [lower, upper, work] = [source, overlay.upper, overlay.work].map((path) => path.replace(/[\\,:]/g, "\\$&"));
  // Some engines refuse ReadOnly on a volume with no name. An overlay of lower layers alone can never be written.
  const dirs = writable
    ? [`lowerdir=${lower}`, `upperdir=${upper}`, `workdir=${work}`]
    : [`lowerdir=${upper}:${lower}`];
  // Without redirect_dir, a folder of the lower layer cannot be renamed.
  const flags = `nosuid,nodev,redirect_dir=on,index=off,metacopy=${overlay.metacopy ? "on" : "off"}`;
  const Options = { type: "overlay", device: "overlay", o: [flags, ...dirs].join(",") };
  const Labels = { ...spec.labels, [LABEL_KEYS.role]: "overlay" satisfies ContainerRole };
  const VolumeOptions = { NoCopy: true, Labels, DriverConfig: { Name: "local", Options } };
  return { Type: "volume", Source: "", Target: target, VolumeOptions };
}

function toMountSettings(mount: Mount, spec: ContainerSpec): MountSettings {
  const { type = "bind", source, target, writable, overlay } = mount;
  if (overlay) return overlayVolume(mount, overlay, spec);
  const settings = { Type: type, Source: source, Target: target, ReadOnly: !writable };
  if (type === "bind") return settings;
  return { ...settings, VolumeOptions: { NoCopy: !writable, Labels: spec.labels } } as MountSettings;
}

/** The engine adds the image's variables and some of its own, unless they are listed without a value. */
function environment(env: Record<string, string>, imageEnv: string[]): string[] {
  const inherited = new Set(["HOSTNAME", ...imageEnv.map((entry) => entry.replace(/=.*/s, ""))]);
  const unset = [...inherited].filter((name) => !Object.hasOwn(env, name));
  return [...Object.entries(env).map(([name, value]) => `${name}=${value}`), ...unset];
}

interface CreateDefaults {
  imageEnv: string[];
  info: EngineInfo;
  /** The profile's JSON text. */
  seccomp: string;
}

/**
 * gVisor's own threads count in the cgroup, about two for each process, and it crashes when it cannot start one.
 * So its kernel, which is this container's alone, keeps the limit, and the cgroup only bounds gVisor itself.
 */
function gvisorProcessLimits(pids: number, engineCpus: number): Pick<HostConfig, "PidsLimit" | "Ulimits"> {
  return {
    PidsLimit: 4 * pids + 2 * engineCpus + 128,
    Ulimits: [NO_CORE_FILES, { Name: "nproc", Soft: pids, Hard: pids }],
  };
}

/** Docker's form of a spec, with the hardening that every container gets. */
export function toDockerCreateOptions(
  spec: ContainerSpec,
  { imageEnv, info, seccomp }: CreateDefaults,
): ContainerCreateOptions {
  const isGvisor = findRuntime(info, spec.runtime).kind === "gvisor";
  const tmpfsOptions = `rw,exec,nosuid,nodev,uid=${spec.uid},gid=${spec.gid}`;
  return {
    name: spec.name,
    Image: spec.image,
    Labels: spec.labels,
    Entrypoint: isGvisor ? spec.argv.toSpliced(1, 0, "--gvisor") : spec.argv,
    Cmd: [],
    Env: environment(spec.env, imageEnv),
    WorkingDir: spec.workingDir,
    User: `${spec.uid}:${spec.gid}`,
    // One that joins another's network takes its host name too.
    ...(!spec.loopbackOf && { Hostname: SANDBOX_HOSTNAME }),
    Healthcheck: { Test: ["NONE"] },
    StopSignal: "SIGTERM",
    // With the mode `none`, this skips the engine's network set-up, which takes half of a start.
    // runc then brings the loopback up itself, and runsc does not.
    NetworkDisabled: !spec.loopbackOf && !isGvisor,
    HostConfig: {
      NetworkMode: spec.loopbackOf ? `container:${spec.loopbackOf}` : "none",
      IpcMode: "private",
      // An engine may be set to add its own init, which would take PID 1 from ours.
      Init: false,
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      CapAdd: spec.capabilities,
      GroupAdd: spec.groups?.map(String) ?? [],
      SecurityOpt: [...SECURITY_OPTIONS, `seccomp=${seccomp}`],
      LogConfig: { Type: "none", Config: {} },
      Mounts: spec.mounts.map((mount) => toMountSettings(mount, spec)),
      Tmpfs: Object.fromEntries(spec.tmpfs.map((tmp) => [tmp.target, `${tmpfsOptions},size=${tmp.sizeBytes}`])),
      ...(spec.shmBytes && { ShmSize: spec.shmBytes }),
      Memory: spec.memoryBytes,
      MemorySwap: spec.memoryBytes,
      ...(isGvisor ? gvisorProcessLimits(spec.pids, info.NCPU) : { PidsLimit: spec.pids, Ulimits: [NO_CORE_FILES] }),
      ...(spec.cpus && { NanoCpus: Math.round(Math.min(spec.cpus, info.NCPU) * 1e9) }),
      ...(spec.runtime && { Runtime: spec.runtime }),
    },
  };
}
