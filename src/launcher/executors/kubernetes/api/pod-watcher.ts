import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod, V1PodList, V1Status } from "@kubernetes/client-node";
import type { Logger } from "pino";
import { errorMessage } from "../../../../util/errors.js";
import { backoffMs } from "../../../../util/retry.js";
import type { KubernetesApiConnection } from "./api-connection.js";
import { ApiError, clusterUnavailableError, hasStatus } from "./api-errors.js";
import type { PodWatch } from "./cluster.js";
import { PodCache, podFromJson } from "./pod-cache.js";

const PAGE_SIZE = "250";
const WATCH_SECONDS = "1800";
const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 5000;
const WATCHING = "watch the pods";

type WatchEvent =
  { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: V1Pod } | { type: "ERROR"; object: V1Status };

/** Lists the pods and then watches them, until the API server is closed. Nothing else writes to the cache. */
export class PodWatcher extends PodCache implements PodWatch {
  readonly #server: KubernetesApiConnection;
  readonly #path: string;
  readonly #labelSelector: string;
  readonly #log: Logger;
  /** Where the watch goes on. Without it, the pods are listed first. */
  #version: string | undefined;
  /** The latest list, until one has worked. */
  #firstList: Promise<void> | undefined;
  #hasListed = false;
  #response: IncomingMessage | undefined;
  #heardAt = 0;

  constructor(server: KubernetesApiConnection, path: string, labels: Record<string, string>, log: Logger) {
    super(log);
    this.#server = server;
    this.#path = path;
    this.#labelSelector = Object.entries(labels)
      .map((pair) => pair.join("="))
      .join(",");
    this.#log = log;
    void this.#follow();
  }

  async synced(): Promise<void> {
    await this.#firstList?.catch((cause) => {
      throw clusterUnavailableError(errorMessage(cause), cause);
    });
  }

  /**
   * Waits until the watch has shown the pod that `create` gives, if only as deleted. Putting that pod into the cache
   * instead could undo a later change that the watch had already brought.
   */
  async waitUntilShown(name: string, create: () => Promise<V1Pod | undefined>): Promise<void> {
    const shown = new Set([this.get(name)?.metadata?.uid]);
    let onShown = (): void => {};
    const unsubscribe = this.subscribe(({ metadata }) => {
      if (metadata?.name !== name) return;
      shown.add(metadata.uid);
      onShown();
    });
    const { closed, limits } = this.#server;
    let timer: NodeJS.Timeout | undefined;
    try {
      const uid = (await create())?.metadata?.uid;
      if (uid === undefined || shown.has(uid)) return;
      const createdAt = Date.now();
      await new Promise<void>((resolve) => {
        onShown = (): void => {
          if (shown.has(uid) || closed.aborted) resolve();
        };
        closed.addEventListener("abort", onShown);
        timer = setTimeout(resolve, limits.callMs);
      });
      if (shown.has(uid)) return;
      if (this.#heardAt < createdAt) this.#listAgain();
      throw clusterUnavailableError(`The Kubernetes API server's watch has not shown the new pod ${name} yet.`);
    } finally {
      clearTimeout(timer);
      closed.removeEventListener("abort", onShown);
      unsubscribe();
    }
  }

  /** A watch that misses a change may be dead, or may wait for a version that a restored etcd has yet to reach. */
  #listAgain(): void {
    this.#version = undefined;
    this.#response?.destroy(new Error("its watch missed a change"));
  }

  async #follow(): Promise<void> {
    const { closed } = this.#server;
    let failures = 0;
    while (!closed.aborted) {
      const startedAt = Date.now();
      try {
        if (this.#version === undefined) {
          const listing = this.#list();
          if (!this.#hasListed) this.#firstList = listing;
          await listing;
        }
        await this.#server.unthrottled(() => this.#watch());
      } catch (error) {
        if (closed.aborted) return;
        // 410 says that the version is too old, and 504 that it is too new.
        if (hasStatus(error, 410, 504)) this.#version = undefined;
        this.#log[failures === 0 ? "info" : "warn"]({ reason: errorMessage(error) }, "The watch of pods starts again.");
      }
      // Also after an orderly end, since a proxy could end every watch at once.
      failures = Date.now() - startedAt > LONGEST_DELAY_MS ? 0 : failures + 1;
      const delayMs = failures && backoffMs(failures, FIRST_DELAY_MS, LONGEST_DELAY_MS);
      await sleep(delayMs, undefined, { signal: closed }).catch(() => {});
    }
  }

  #pathWith(query: Record<string, string>): string {
    return `${this.#path}?${new URLSearchParams({ labelSelector: this.#labelSelector, ...query })}`;
  }

  /** With no version, since a server that lags behind another could otherwise take the cache back in time. */
  async #list(): Promise<void> {
    const pods: V1Pod[] = [];
    let metadata: { continue?: string; resourceVersion?: string } = {};
    do {
      const path = this.#pathWith({ limit: PAGE_SIZE, continue: metadata.continue ?? "" });
      const page = await this.#server.call<V1PodList>({ action: "list the pods", method: "GET", path });
      pods.push(...page.items.map(podFromJson));
      metadata = page.metadata ?? {};
    } while (metadata.continue);
    this.#version = metadata.resourceVersion;
    this.#heardAt = Date.now();
    this.#hasListed = true;
    this.replaceAll(pods);
  }

  async #watch(): Promise<void> {
    const resourceVersion = this.#version;
    if (resourceVersion === undefined) return;
    const query = { watch: "true", resourceVersion, allowWatchBookmarks: "true", timeoutSeconds: WATCH_SECONDS };
    const call = { action: WATCHING, method: "GET", path: this.#pathWith(query) } as const;
    await this.#server.read(call, this.#server.limits.watchSilenceMs, async (response) => {
      if (this.#version === undefined) return void response.destroy();
      this.#response = response;
      let partial = "";
      for await (const text of response.setEncoding("utf8")) {
        const lines = `${partial}${text}`.split("\n");
        partial = lines.pop() ?? "";
        for (const line of lines) this.#apply(JSON.parse(line));
      }
    });
  }

  #apply({ type, object }: WatchEvent): void {
    if (type === "ERROR") throw new ApiError(WATCHING, object);
    this.#version = object.metadata?.resourceVersion;
    this.#heardAt = Date.now();
    if (type === "DELETED") this.delete(podFromJson(object));
    else if (type !== "BOOKMARK") this.set(podFromJson(object));
  }
}
