import { AgentboxError } from "../../../contract/errors.js";

/** Leaves a mount's source as it is: writes go to `upper`, if the mount is writable. The volume behind it ends with the container. */
export interface Overlay {
  upper: string;
  work: string;
  /** A change of a file's times or mode copies none of its content. `upper` is then of no use by itself. */
  metacopy?: boolean;
}

/** A host folder or file, or a named volume, as a container sees it. A missing source is an error. */
export interface Mount {
  type?: "bind" | "volume";
  source: string;
  target: string;
  /** An empty volume that is mounted writable gets what the image has at `target`, when the container is created. */
  writable?: boolean;
  overlay?: Overlay;
}

export interface TmpfsMount {
  target: string;
  sizeBytes: number;
}

/**
 * All that can be asked of a container. Every container has no network, a read-only root,
 * private IPC, no-new-privileges, our seccomp profile, no log driver and no variable but `env`.
 */
export interface ContainerSpec {
  name: string;
  labels: Record<string, string>;
  image: string;
  /** Init's command line. */
  argv: string[];
  env: Record<string, string>;
  workingDir: string;
  uid: number;
  gid: number;
  /** Supplementary groups. Never set for a sandbox. */
  groups?: number[] | undefined;
  /** Empty for all but the helpers that run as root. */
  capabilities: string[];
  mounts: Mount[];
  /** Writable by the container's user. */
  tmpfs: TmpfsMount[];
  /** The size of /dev/shm, if not the engine's 64 MiB. */
  shmBytes?: number | undefined;
  memoryBytes: number;
  cpus?: number | undefined;
  pids: number;
  runtime?: string | undefined;
  /** A running container whose loopback this one shares. They share nothing else. */
  loopbackOf?: string | undefined;
}

export interface ContainerState {
  name: string;
  labels: Record<string, string>;
  status: "created" | "running" | "exited";
  exitCode: number;
  outOfMemory: boolean;
  /** Epoch milliseconds. */
  startedAt?: number | undefined;
  finishedAt?: number | undefined;
}

/** The error for one of our own images that the engine does not have. */
export function missingImageError(image: string): AgentboxError {
  const state = image.includes("@") ? "pulled" : "built";
  return new AgentboxError("agent_unavailable", `The image ${image} is not ${state}; run \`agentbox images build\`.`);
}
