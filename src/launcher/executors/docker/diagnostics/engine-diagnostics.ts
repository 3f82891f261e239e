import {
  type Diagnostic,
  failedDiagnostic,
  okDiagnostic,
  problemsOrOk,
  warningDiagnostic,
} from "../../../../contract/internal/diagnostics.js";
import {
  type EngineInfo,
  findMissingCgroupController,
  hasSecurityOption,
  isSnap,
  SNAP_UNSUPPORTED_REASON,
} from "../engine/engine-info.js";
import { findRuntime, gvisorFlagProblems } from "../engine/runtimes.js";

/** The engine's `/version` and `/info`, as far as they are used. */
export interface EngineFacts {
  address: string;
  version: { Version: string; ApiVersion: string; Platform?: { Name?: string }; Components?: { Name: string }[] };
  info: EngineInfo;
}

const OLDEST_API_MINOR = 41;
const USE_ROOTFUL = "Install Docker Engine (rootful) on this host, and point DOCKER_HOST at it or unset DOCKER_HOST.";
const REPLACE_SNAP =
  "Run `sudo snap remove docker`, which takes its images, containers and volumes with it. Then run `sudo apt install docker.io` and `agentbox images build`.";
const USE_SECCOMP = "Use an engine and a kernel (CONFIG_SECCOMP) with it.";
const RESTART = "then run `sudo systemctl restart docker`";

function unsupported({ version, info }: EngineFacts): [what: string, why: string, fix: string] | undefined {
  const names = [version.Platform?.Name, info.OperatingSystem, ...(version.Components ?? []).map(({ Name }) => Name)];
  const remapped = "its containers cannot act as a repository's owner";
  if (/podman/i.test(names.join())) return ["Podman", "the sandbox relies on Docker's own behaviour", USE_ROOTFUL];
  if (/docker desktop/i.test(names.join())) {
    return ["Docker Desktop", "sockets and file owners do not cross into its virtual machine", USE_ROOTFUL];
  }
  if (isSnap(info)) return ["Docker from snap", SNAP_UNSUPPORTED_REASON, REPLACE_SNAP];
  if (hasSecurityOption(info, "rootless")) return ["Rootless Docker", remapped, USE_ROOTFUL];
  if (hasSecurityOption(info, "userns")) {
    return ["Docker with userns-remap", remapped, `Remove userns-remap from /etc/docker/daemon.json, ${RESTART}.`];
  }
  if (Number(version.ApiVersion.split(".")[1]) >= OLDEST_API_MINOR) return undefined;
  return [`Docker ${version.Version}`, "it is older than 20.10", "Upgrade Docker Engine."];
}

function diagnoseEngineKind(facts: EngineFacts): Diagnostic {
  const { address, version } = facts;
  const [what, why, fix] = unsupported(facts) ?? [];
  if (fix) return failedDiagnostic("engine", `${what} (at ${address}) is not supported: ${why}.`, fix);
  const name = `Docker ${version.Version} (API ${version.ApiVersion}) at ${address}`;
  if (address.startsWith("unix://")) return okDiagnostic("engine", `${name}, rootful.`);
  const message = `${name} may be on another host, which would not see this one's folders.`;
  return warningDiagnostic("engine", message, USE_ROOTFUL);
}

function diagnoseRuntime({ info }: EngineFacts, configured: string | undefined): Diagnostic[] {
  const runtime = findRuntime(info, configured);
  const { name, kind, flags } = runtime;
  if (configured && !info.Runtimes?.[name]) {
    const fix = `Install it, or set sandbox.runtime to one of: ${Object.keys(info.Runtimes ?? {}).join(", ")}.`;
    return [failedDiagnostic("runtime", `The engine has no runtime named ${name}.`, fix)];
  }
  if (kind !== "gvisor") return [okDiagnostic("runtime", `Sandboxes run under ${name}, not gVisor.`)];
  if (!flags) {
    const fix =
      'Make sure that its ConfigPath file has host-uds = "open", oci-seccomp = "true" and network = "none" under [runsc_config].';
    const message = `gVisor (${name}) runs as a containerd shim, whose flags the engine does not show.`;
    return [warningDiagnostic("runtime", message, fix)];
  }
  const problems = gvisorFlagProblems(runtime).map(({ cause, change }) => {
    const fix = `${change} runtimes.${name}.runtimeArgs in /etc/docker/daemon.json, ${RESTART}.`;
    return failedDiagnostic("runtime", `gVisor (${name}) ${cause}.`, fix);
  });
  const stack = flags.get("network") === "host" ? "the host kernel's network stack" : "its own network stack";
  return problemsOrOk(problems, "runtime", `Sandboxes run under gVisor (${name}), with ${stack}.`);
}

/** The engine lists SELinux only if it labels containers. */
function diagnoseSelinux({ info }: EngineFacts): Diagnostic[] {
  const message =
    "The engine labels containers. agentbox's own run with label=disable, or SELinux would refuse their mounts and the gateway's socket. With Debian's policy, the boolean container_mounton_non_security must be on.";
  return hasSecurityOption(info, "selinux") ? [okDiagnostic("selinux", message)] : [];
}

/** Whether this engine can confine a sandbox. */
export function diagnoseEngine(facts: EngineFacts, runtime: string | undefined): Diagnostic[] {
  const kind = diagnoseEngineKind(facts);
  if (kind.status === "failed") return [kind];
  const seccomp = hasSecurityOption(facts.info, "seccomp")
    ? okDiagnostic("seccomp", "The engine applies seccomp profiles.")
    : failedDiagnostic("seccomp", "The engine has no seccomp support.", USE_SECCOMP);
  const missing = findMissingCgroupController(facts.info, true);
  const fix = `Enable the kernel's ${missing} cgroup controller.`;
  const limits = missing
    ? failedDiagnostic("limits", `The Docker engine cannot set a ${missing} limit.`, fix)
    : okDiagnostic("limits", "Memory, pids and CPU can be limited.");
  return [kind, seccomp, ...diagnoseSelinux(facts), limits, ...diagnoseRuntime(facts, runtime)];
}
