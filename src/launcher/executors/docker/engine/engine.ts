import { AgentboxError } from "../../../../contract/errors.js";

/** A host folder or file, or a named volume, as a container sees it. A missing source is an error. */
export interface Mount {
  type?: "bind" | "volume";
  source: string;
  target: string;
  /** An empty volume that is mounted writable gets what the image has at `target`, when the container is created. */
  writable?: boolean;
  /** Leaves the folder `source` as it is: writes go to `upper`. The volume behind it ends with the container. */
  overlay?: {
    upper: string;
    work: string;
    /** A change of a file's times or mode copies none of its content. `upper` is then of no use by itself. */
    metacopy?: boolean;
  };
}

export interface Tmpfs {
  target: string;
  sizeBytes: number;
}

/**
 * A container in our own terms. What is not here cannot be asked for: each has no network, a read-only root,
 * private IPC, no-new-privileges, our seccomp profile, no log driver and no variable but `env`.
 */
export interface ContainerSpec {
  name: string;
  labels: Record<string, string>;
  image: string;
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
  tmpfs: Tmpfs[];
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

/** All that the launcher asks of a container engine. A call fails as `engine_unavailable` while it does not answer. */
export interface Engine {
  /** Does nothing if a container of that name exists. Fails as `containment_unavailable` rather than relax the spec. */
  create(spec: ContainerSpec): Promise<void>;
  /** Starting an exited container would run it again, so call this only on a `created` one. */
  start(name: string): Promise<void>;
  inspect(name: string): Promise<ContainerState | undefined>;
  /** Resolves when the container is not running, or not there. */
  wait(name: string, signal?: AbortSignal): Promise<void>;
  /** Does nothing to a container that is not running. */
  kill(name: string, signal: "SIGTERM" | "SIGKILL"): Promise<void>;
  /** Kills if need be, and resolves once the container is gone. */
  remove(name: string): Promise<void>;
  /** The containers, running or not, that carry all these labels. */
  list(labels: Record<string, string>): Promise<ContainerState[]>;
  hasImage(image: string): Promise<boolean>;
  /** The names of the volumes with these labels, which they have from the container that first mounted them. */
  listVolumes(labels: Record<string, string>): Promise<string[]>;
  /** Does nothing to a volume that a container uses. */
  removeVolume(name: string): Promise<void>;
}

/** The error for one of our own images that the engine does not have. */
export function missingImageError(image: string): AgentboxError {
  return new AgentboxError("agent_unavailable", `The image ${image} is not built; run \`agentbox images build\`.`);
}
