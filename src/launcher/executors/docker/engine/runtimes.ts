import type { EngineInfo } from "./engine-info.js";

export interface Runtime {
  name: string;
  /** gVisor and Kata give each container a kernel of its own. */
  kind: "gvisor" | "kata" | "host kernel";
  /** The last value of each flag. Undefined for a containerd shim, whose flags the engine does not show. */
  flags: Map<string, string> | undefined;
}

/** A runtime's kind, as far as its names show it. */
export function runtimeKind(...names: (string | undefined)[]): Runtime["kind"] {
  if (/runsc|gvisor/i.test(names.join())) return "gvisor";
  return /kata/i.test(names.join()) ? "kata" : "host kernel";
}

/** Reads Go's forms: `-flag`, `--flag=value` and `--flag value`. The engine joins the arguments in a shell script. */
function parseFlags(args: string[]): Map<string, string> {
  const line = args.join(" ").replace(/["']/g, "");
  const found = line.matchAll(/(?:^|\s)--?([\w-]+)(?:(?:=|\s+(?=[^-\s]))(\S*))?/g);
  return new Map([...found].map(([, name = "", value = "true"]) => [name, value]));
}

/** The runtime that a container gets if it asks for `configured`. */
export function findRuntime(info: EngineInfo, configured: string | undefined): Runtime {
  const name = configured ?? info.DefaultRuntime ?? "runc";
  const { path, runtimeType, runtimeArgs } = info.Runtimes?.[name] ?? {};
  // The engine lists a shim with no path, and often without its type.
  const flags = path || runtimeArgs?.length ? parseFlags(runtimeArgs ?? []) : undefined;
  return { name, kind: runtimeKind(name, path, runtimeType), flags };
}

export interface GvisorFlagProblem {
  /** The rest of a sentence about the runtime. */
  cause: string;
  /** What to do to its `runtimeArgs`, up to their name. */
  change: string;
}

/** Each of runsc's flags that keeps a sandbox from working, or from being confined. */
export function gvisorFlagProblems({ kind, flags }: Runtime): GvisorFlagProblem[] {
  if (kind !== "gvisor" || !flags) return [];
  const matches = (flag: string, values: RegExp): boolean => values.test(flags.get(flag) ?? "");
  const isOn = (flag: string): boolean => matches(flag, /^(1|t|true)$/i);
  const lacks = (flag: string, value: string, effect: string): GvisorFlagProblem => ({
    cause: `lacks --${flag}${value}, so ${effect}`,
    change: flags.has(flag) ? `Change --${flag} to "--${flag}${value}" in` : `Add "--${flag}${value}" to`,
  });
  const has = (flag: string, effect: string): GvisorFlagProblem => ({
    cause: `has --${flag}=${flags.get(flag)}, so ${effect}`,
    change: `Remove --${flag} from`,
  });
  const lostWork = "all that an agent writes would be lost";
  return [
    !matches("host-uds", /^(open|all)$/) &&
      !isOn("fsgofer-host-uds") &&
      lacks("host-uds", "=open", "no agent could reach its gateway socket"),
    !isOn("oci-seccomp") && lacks("oci-seccomp", "", "it would ignore the seccomp profile"),
    // By default runsc copies the namespace's interfaces. Debian 13's then takes any namespace of a recent kernel for the host's, and stops.
    !matches("network", /^(none|host)$/) && lacks("network", "=none", "a sandbox may not start, or have no loopback"),
    matches("overlay2", /^all:/) && has("overlay2", lostWork),
    isOn("overlay") && has("overlay", lostWork),
    matches("file-access-mounts", /^exclusive$/) &&
      has("file-access-mounts", "a sandbox would not see a restarted gateway's socket"),
    isOn("ignore-cgroups") && has("ignore-cgroups", "it would not limit memory or CPU"),
  ].filter((problem) => problem !== false);
}

/** Why containers under this runtime cannot share a loopback: each would have a network stack of its own. */
export function sharedLoopbackProblem(info: EngineInfo, configured: string | undefined): string | undefined {
  const { name, kind, flags } = findRuntime(info, configured);
  // For runsc, `host` is the host kernel's stack in the container's own network namespace, which is empty.
  if (kind === "host kernel" || (kind === "gvisor" && flags?.get("network") === "host")) return undefined;
  const flag = kind === "gvisor" ? 'give it "--network=host" in its runtimeArgs (see docs/gvisor.md), ' : "";
  return `Under the runtime ${name} a sandbox cannot share its loopback with a service; ${flag}set sandbox.runtime to runc, or do without services.`;
}
