import {
  type Diagnostic,
  failedDiagnostic,
  okDiagnostic,
  warningDiagnostic,
} from "../../../../contract/internal/diagnostics.js";
import { type EngineInfo, findMissingCgroupController } from "../engine/create-options.js";

/** The engine's `/version` and `/info`, as far as they are used. */
export interface EngineFacts {
  address: string;
  version: { Version: string; ApiVersion: string; Platform?: { Name?: string }; Components?: { Name: string }[] };
  info: EngineInfo;
}

const OLDEST_API_MINOR = 41;
const USE_ROOTFUL = "Install Docker Engine (rootful) on this host, and point DOCKER_HOST at it or unset DOCKER_HOST.";
const USE_SECCOMP = "Use an engine and a kernel (CONFIG_SECCOMP) with it.";
const RESTART = "then run `sudo systemctl restart docker`";

function unsupported({ version, info }: EngineFacts): [what: string, why: string, fix: string] | undefined {
  const names = [version.Platform?.Name, info.OperatingSystem, ...(version.Components ?? []).map(({ Name }) => Name)];
  const has = (option: string): boolean => Boolean(info.SecurityOptions?.some((each) => each.startsWith(option)));
  const remapped = "its containers cannot act as a repository's owner";
  if (/podman/i.test(names.join())) return ["Podman", "the sandbox relies on Docker's own behaviour", USE_ROOTFUL];
  if (/docker desktop/i.test(names.join())) {
    return ["Docker Desktop", "sockets and file owners do not cross into its virtual machine", USE_ROOTFUL];
  }
  if (has("name=rootless")) return ["Rootless Docker", remapped, USE_ROOTFUL];
  if (has("name=userns")) {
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

function diagnoseRuntime({ info }: EngineFacts, configured: string | undefined): Diagnostic {
  const name = configured ?? info.DefaultRuntime ?? "runc";
  const runtime = info.Runtimes?.[name];
  if (configured && !runtime) {
    const fix = `Install it, or set sandbox.runtime to one of: ${Object.keys(info.Runtimes ?? {}).join(", ")}.`;
    return failedDiagnostic("runtime", `The engine has no runtime named ${name}.`, fix);
  }
  if (!/runsc|gvisor/i.test([name, runtime?.path, runtime?.runtimeType].join())) {
    return okDiagnostic("runtime", `Sandboxes run under ${name}, not gVisor.`);
  }
  // Of a repeated flag, the last counts.
  const mode = [...(runtime?.runtimeArgs ?? []).join(" ").matchAll(/(?:^| )--?host-uds[= ](\w+)/g)].at(-1)?.[1];
  if (mode === "open" || mode === "all") return okDiagnostic("runtime", `gVisor (${name}) has --host-uds=${mode}.`);
  if (runtime?.runtimeType) {
    const fix = 'Make sure that its ConfigPath file has host-uds = "open" under [runsc_config].';
    const message = `gVisor (${name}) runs as a containerd shim, whose flags the engine does not show.`;
    return warningDiagnostic("runtime", message, fix);
  }
  return failedDiagnostic(
    "runtime",
    `gVisor (${name}) lacks --host-uds=open, so no agent could reach its gateway socket.`,
    `Add "--host-uds=open" to runtimes.${name}.runtimeArgs in /etc/docker/daemon.json, ${RESTART}.`,
  );
}

/** Whether this engine can confine a sandbox. */
export function diagnoseEngine(facts: EngineFacts, runtime: string | undefined): Diagnostic[] {
  const kind = diagnoseEngineKind(facts);
  if (kind.status === "failed") return [kind];
  const seccomp = facts.info.SecurityOptions?.some((option) => option.startsWith("name=seccomp"))
    ? okDiagnostic("seccomp", "The engine applies seccomp profiles.")
    : failedDiagnostic("seccomp", "The engine has no seccomp support.", USE_SECCOMP);
  const missing = findMissingCgroupController(facts.info, true);
  const fix = `Enable the kernel's ${missing} cgroup controller.`;
  const limits = missing
    ? failedDiagnostic("limits", `The Docker engine cannot set a ${missing} limit.`, fix)
    : okDiagnostic("limits", "Memory, pids and CPU can be limited.");
  return [kind, seccomp, limits, diagnoseRuntime(facts, runtime)];
}
