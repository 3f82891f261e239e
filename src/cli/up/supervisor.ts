import { setTimeout as delay } from "node:timers/promises";
import type { ServiceName } from "../../config/data-dir-layout.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { tryLock } from "../../service/file-lock.js";
import { errorMessage } from "../../util/errors.js";
import { printToStderr } from "../output.js";
import { onInterrupt, onReloadSignal } from "../signals.js";
import { type ChildHandle, filterEnvForProcess, signalChildToListen, startServiceProcess } from "./child-process.js";
import { alreadyRunningError, type DaemonPids, removePidFile, supervisorLockPath, writePidFile } from "./pid-file.js";
import type { SupervisorSettings } from "./prepare-to-start.js";

/** The server is last, so that an answer on api.sock means that all three are ready. */
const START_ORDER = ["gateway", "launcher", "server"] as const;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;
/** A process that lived this long is healthy, and its next restart is quick again. */
const STEADY_MS = 5000;
const STOP_GRACE_MS = 10_000;

/** Runs the three processes and restarts any that dies, until SIGINT or SIGTERM. It passes SIGHUP on. */
export class Supervisor {
  readonly #settings: SupervisorSettings;
  readonly #children = new Map<ServiceName, ChildHandle<null>>();
  readonly #stopping = new AbortController();
  #stopped: Promise<void> | undefined;

  constructor(settings: SupervisorSettings) {
    this.#settings = settings;
  }

  /** Resolves once all three listen. If one cannot, the others are stopped and its error is thrown. */
  async start(): Promise<DaemonPids> {
    if (!tryLock(supervisorLockPath(this.#settings.dataDir))) throw alreadyRunningError(this.#settings.dataDir);
    onInterrupt(() => void this.#stop());
    onReloadSignal(() => void this.#reload());
    try {
      // They load their code in parallel, and are then told to listen one after another.
      for (const child of START_ORDER.map((name) => this.#spawn(name))) await signalChildToListen(child);
      return this.#pids();
    } catch (error) {
      const interrupted = this.#stopping.signal.aborted;
      await this.#stop();
      throw interrupted ? new AgentboxError("interrupted", "agentbox was stopped before it was ready.") : error;
    }
  }

  /** Resolves when all have been stopped. Throws the error of one that cannot be started again. */
  async watch(): Promise<void> {
    try {
      await Promise.all(START_ORDER.map((name) => this.#keepAlive(name)));
    } finally {
      await this.#stop();
    }
  }

  #spawn(name: ServiceName): ChildHandle<null> {
    const { configFile, keyVariables } = this.#settings;
    const child = startServiceProcess(name, configFile, { env: filterEnvForProcess(name, keyVariables, process.env) });
    this.#children.set(name, child);
    this.#recordPids();
    return child;
  }

  async #keepAlive(name: ServiceName): Promise<void> {
    const { signal } = this.#stopping;
    let child = this.#children.get(name) as ChildHandle<null>;
    for (let backoffMs = FIRST_BACKOFF_MS; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
      const since = performance.now();
      const how = await child.ended;
      if (signal.aborted) return;
      this.#children.delete(name);
      this.#recordPids();
      if (performance.now() - since > STEADY_MS) backoffMs = FIRST_BACKOFF_MS;
      printToStderr(`The ${name} ${how}; starting it again.`);
      await delay(backoffMs, undefined, { signal }).catch(() => {});
      if (signal.aborted) return;
      child = this.#spawn(name);
      await signalChildToListen(child).catch((error) => {
        // These errors are temporary; any other start-up error needs a person.
        if (!hasCode(error, "interrupted", "engine_unavailable", "disk_full")) throw error;
        if (!signal.aborted) printToStderr(error.message);
      });
    }
  }

  /** The server is last, so that it offers no model that the others lack. SIGHUP would kill a child still loading. */
  async #reload(): Promise<void> {
    for (const name of START_ORDER) {
      const child = this.#children.get(name);
      await child?.ready.then(() => child.process.kill("SIGHUP")).catch(() => {});
    }
  }

  #pids(): DaemonPids {
    const pidOf = (name: ServiceName): number | undefined => this.#children.get(name)?.process.pid;
    return { up: process.pid, server: pidOf("server"), launcher: pidOf("launcher"), gateway: pidOf("gateway") };
  }

  #recordPids(): void {
    try {
      writePidFile(this.#settings.dataDir, this.#pids());
    } catch (error) {
      printToStderr(`Cannot record the process ids: ${errorMessage(error)}.`);
    }
  }

  #stop(): Promise<void> {
    this.#stopping.abort();
    this.#stopped ??= this.#stopChildren();
    return this.#stopped;
  }

  /** The server goes first, so that it never takes the others' absence for a fault. */
  async #stopChildren(): Promise<void> {
    for (const name of START_ORDER.toReversed()) {
      const child = this.#children.get(name);
      child?.process.kill("SIGTERM");
      const killTimer = setTimeout(() => child?.process.kill("SIGKILL"), STOP_GRACE_MS);
      await child?.ended;
      clearTimeout(killTimer);
    }
    removePidFile(this.#settings.dataDir);
  }
}
