import { shortHash } from "../../../util/digest.js";

export const SANDBOX_HOSTNAME = "sandbox";

export const LABEL_KEYS = {
  /** The installation's `data_dir`, so that several share an engine without touching each other's containers. */
  instance: "agentbox.instance",
  run: "agentbox.run",
  step: "agentbox.step",
  role: "agentbox.role",
  /** How long after its start the container must be gone, grace included. */
  lifetimeMs: "agentbox.lifetime_ms",
  /** The host's CPUs that a sandbox runs on, if not all. */
  cpus: "agentbox.cpus",
  /** The names of a sandbox's services, and whether they serve an `agent` or a `check`. */
  services: "agentbox.services",
  serves: "agentbox.serves",
} as const;

export type ContainerRole = "sandbox" | "service" | "helper" | "tools" | "backend" | "overlay";

/** The same key always gives the same name, which is what keeps a step from being started twice. */
export function containerName(dataDir: string, key: string): string {
  return `agentbox-${shortHash(dataDir)}-${/^[\w.-]{1,120}$/.test(key) ? key : shortHash(key)}`;
}

export function sandboxContainerName(dataDir: string, run: string): string {
  return containerName(dataDir, `${run}-sandbox`);
}

export function serviceContainerName(dataDir: string, run: string, service: string): string {
  return containerName(dataDir, `${run}-service-${service}`);
}

export function roleLabels(dataDir: string, role: ContainerRole): Record<string, string> {
  return { [LABEL_KEYS.instance]: dataDir, [LABEL_KEYS.role]: role };
}
