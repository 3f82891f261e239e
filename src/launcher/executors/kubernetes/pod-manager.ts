import { EventEmitter } from "node:events";
import type { V1Pod } from "@kubernetes/client-node";
import type { Logger } from "pino";
import { AgentboxError, isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import { BoundedMap } from "../../../util/bounded-map.js";
import { backoffMs } from "../../../util/retry.js";
import { MAX_TIMER_MS } from "../../../util/units.js";
import type { Cluster } from "./api/cluster.js";
import { findImagePullFailure, type ImagePullFailureHistory } from "./image-pull-failure.js";
import { PodCommands } from "./pod-commands.js";
import {
  canExec,
  describeDisruption,
  describeStartFailure,
  describeStarting,
  describeUnknownContainerEnd,
  describeUnschedulable,
  isActive,
} from "./pod-status.js";

/** A pod that takes longer to start says so as the task's wait reason. */
const QUIET_START_MS = 20_000;
const RETRY_MS = { first: 1000, longest: 30_000 };
const MAX_REMEMBERED_PODS = 100_000;

/** A pod is not running yet. Unlike a wait for the API server or a quota, this one may never end. */
export class PodPendingError extends AgentboxError {
  constructor(message: string) {
    super("engine_unavailable", message);
  }
}

/** Creates, deletes and waits for pods. All waiting is on the watch, and costs no call. */
export class PodManager {
  readonly #cluster: Cluster;
  readonly #log: Logger;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #backoffs = new BoundedMap<string, { failures: number; until: number; error: unknown }>(MAX_REMEMBERED_PODS);
  /** These two are by the pod's uid. */
  readonly #pulls = new BoundedMap<string | undefined, ImagePullFailureHistory | undefined>(MAX_REMEMBERED_PODS);
  readonly #kills = new BoundedMap<string | undefined, number>(MAX_REMEMBERED_PODS);

  constructor(cluster: Cluster, log: Logger) {
    this.#cluster = cluster;
    this.#log = log;
    cluster.pods.subscribe((pod) => {
      // A failed try may show for less time than the server takes to ask again.
      this.#recordPull(pod);
      this.#changes.emit(pod.metadata?.name ?? "");
    });
  }

  synced(): Promise<void> {
    return this.#cluster.pods.synced();
  }

  get(name: string): V1Pod | undefined {
    return this.#cluster.pods.get(name);
  }

  /** Resolves at the pod's next change, or at the time `at`. */
  nextChange(name: string, at: number, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const end = (): void => {
        clearTimeout(timer);
        this.#changes.off(name, end);
        signal?.removeEventListener("abort", end);
        if (signal?.aborted) reject(signal.reason);
        else resolve();
      };
      const timer = setTimeout(end, Math.min(at - Date.now(), MAX_TIMER_MS));
      this.#changes.on(name, end);
      signal?.addEventListener("abort", end);
    });
  }

  /** The server asks again every two seconds. While a quota is used up, the API server is asked less and less often. */
  async withBackoff(name: string, create: () => Promise<void>): Promise<void> {
    const last = this.#backoffs.get(name);
    if (last && Date.now() < last.until) throw last.error;
    try {
      await create();
    } catch (error) {
      if (isDaemonOrEngineUnavailable(error)) this.#backOff(name, error);
      throw error;
    }
  }

  /** Begins to delete the pod, unless that has begun. Without `graceSeconds`, its containers get one second. */
  async delete(name: string, graceSeconds = 1): Promise<void> {
    const pod = this.get(name);
    if (pod && !pod.metadata?.deletionTimestamp) await this.#cluster.deletePod(name, graceSeconds);
  }

  /**
   * For a pod in which no sandbox has run. Gives it once `isReady`. One that the cluster has ended is deleted, so that
   * the next try makes a new one.
   */
  async untilStarted(name: string, isReady: (pod: V1Pod) => boolean, signal?: AbortSignal): Promise<V1Pod> {
    for (;;) {
      const pod = this.get(name);
      const disruption = pod && (describeDisruption(pod) ?? describeUnknownContainerEnd(pod));
      if (!pod || pod.metadata?.deletionTimestamp || (disruption && !isActive(pod))) {
        await this.delete(name);
        throw this.#backOff(
          name,
          new PodPendingError(`${disruption ?? "The run's pod was deleted"}; a new one will be made.`),
        );
      }
      const failure = !disruption && describeStartFailure(pod);
      if (failure) throw new AgentboxError("spawn", failure);
      if (isActive(pod) && isReady(pod)) return pod;
      const quietUntil = new Date(pod.metadata?.creationTimestamp ?? 0).getTime() + QUIET_START_MS;
      const reason =
        this.#checkPull(pod) ?? describeUnschedulable(pod) ?? (Date.now() >= quietUntil && describeStarting(pod));
      if (reason) throw new PodPendingError(reason);
      await this.nextChange(name, quietUntil, signal);
    }
  }

  /** The commands end when the container does, or when its pod is deleted. A lost node would never end them. */
  async use<T>(
    name: string,
    container: string,
    work: (commands: PodCommands) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const ended = new AbortController();
    const check = (): void => void (canExec(this.get(name), container) || ended.abort());
    this.#changes.on(name, check);
    check();
    const uid = this.get(name)?.metadata?.uid;
    const countKill = (): number => this.#kills.set(uid, (this.#kills.get(uid) ?? 0) + 1).get(uid) ?? 0;
    const stopped = AbortSignal.any([ended.signal, ...(signal ? [signal] : [])]);
    return work(
      new PodCommands(this.#cluster, this.#log, { pod: name, container, signal: stopped, countKill }),
    ).finally(() => this.#changes.off(name, check));
  }

  #recordPull(pod: V1Pod): ReturnType<typeof findImagePullFailure> {
    const pull = findImagePullFailure(pod, this.#pulls.get(pod.metadata?.uid), Date.now());
    this.#pulls.set(pod.metadata?.uid, pull?.history);
    return pull;
  }

  /** Gives the reason to wait while a pull has only just failed, and throws once it has gone on failing. */
  #checkPull(pod: V1Pod): string | undefined {
    const pull = this.#recordPull(pod);
    if (pull?.isFinal) throw new AgentboxError("spawn", pull.message);
    return pull?.message;
  }

  #backOff(name: string, error: unknown): unknown {
    const failures = (this.#backoffs.get(name)?.failures ?? 0) + 1;
    const until = Date.now() + backoffMs(failures, RETRY_MS.first, RETRY_MS.longest);
    this.#backoffs.set(name, { failures, until, error });
    return error;
  }
}
