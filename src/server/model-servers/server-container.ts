import { describeModelServer } from "../../config/models.js";
import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import type { ServerContainerStatus } from "../../contract/internal/server-container-api.js";
import { errorMessage } from "../../util/errors.js";
import { formatDuration } from "../../util/units.js";
import { sleepOnClock } from "../scheduler/clock.js";
import { findModelConfig, modelsOnServer } from "../scheduler/pools-from-config.js";
import { formatGpuList, type ModelServerState } from "../scheduler/types.js";
import type { ContainerStatusWithSleep } from "./find-running-servers.js";
import { explainLoadFailure } from "./load-failure.js";
import {
  MODEL_POLL_MS,
  type ModelServerDeps,
  ModelServerError,
  pollProgressDuring,
  retryModelServerCall,
  statusCallTimeoutSignal,
} from "./polling-and-retries.js";
import { wakeAndProbe } from "./sleep-and-wake.js";
import type { SleepingServers } from "./sleeping-servers.js";

const WATCH_MS = 2000;
/** vLLM can stop answering while its container keeps running. */
const UNHEALTHY_MS = 60_000;

/** Starts or wakes one server container, waits for its model to load, and watches its health. */
export class ServerContainer {
  /** Whether it has ever passed a health check. */
  up = false;
  /** Whether it was already running when this process started. */
  adopted = false;
  failure: ModelServerError | undefined;
  progress: string;
  readonly #deps: ModelServerDeps;
  readonly #server: ModelServerState;
  readonly #sleepers: SleepingServers;
  readonly #changed: () => void;
  readonly #ended = new AbortController();
  /** A container from before the restart that can sleep, until it has been probed. It may have been woken just then. */
  #unprobed: ContainerStatusWithSleep | undefined;
  /** It exited while it loaded beside sleepers, whose memory may have been the cause. */
  #lackedRoom = false;

  constructor(deps: ModelServerDeps, server: ModelServerState, sleepers: SleepingServers, changed: () => void) {
    this.#sleepers = sleepers;
    this.#deps = deps;
    this.#server = server;
    this.#changed = changed;
    this.progress = `Starting ${server.id}.`;
  }

  /** `found` is the container's status, if it is already running. */
  begin(found: ContainerStatusWithSleep | undefined): void {
    this.adopted = found !== undefined;
    if (found?.sleeps) this.#unprobed = found;
    const run = async (): Promise<void> => {
      const wakes = (await this.#sleepers.take(this.#server.id)) && (await this.#canWake());
      if (wakes) await this.#wakeOrRestart(false);
      else if (!found || found.state === "pulling") await this.#start();
      await this.#watch();
    };
    run().catch((error) => this.#fail(new ModelServerError(errorMessage(error))));
  }

  /** Stops watching. The container is left as it is. */
  end(): void {
    this.#ended.abort();
  }

  /** Fails this server if its container has stopped. Resolves with the error's message if the status cannot be read. */
  async checkAlive(): Promise<string | undefined> {
    try {
      const status = await this.#status();
      if (status && status.state !== "exited") return undefined;
      this.#lackedRoom = !this.up && !this.adopted && this.#sleepers.on(this.#server.gpus).length > 0;
      if (!this.#lackedRoom) this.#fail(this.#exitFailure(status));
      return undefined;
    } catch (error) {
      return errorMessage(error);
    }
  }

  async #status(): Promise<ServerContainerStatus | undefined> {
    const { backends } = await this.#deps.launcher("list_backends", {}, statusCallTimeoutSignal());
    return backends.find(({ model }) => model === this.#server.id);
  }

  async #canWake(): Promise<boolean> {
    const status = await retryModelServerCall(this.#deps.clock, this.#ended.signal, () => this.#status());
    return status?.state === "running" && !status.outdated && status.gpus.join() === this.#server.gpus.join();
  }

  /** Resolves with whether it had to be started again. One that `mayBeBusy` with tasks is allowed to be slow. */
  async #wakeOrRestart(mayBeBusy: boolean): Promise<boolean> {
    const deps = this.#deps;
    const { id } = this.#server;
    const { signal } = this.#ended;
    this.#unprobed = undefined;
    this.#setProgress(`Waking ${id}.`);
    const problem = await wakeAndProbe(deps, id, signal);
    if (!problem || (problem.timedOut && mayBeBusy)) return false;
    deps.log.warn({ model: id }, `${id} did not wake properly (${problem.cause}), so it is started again`);
    this.adopted = false;
    this.#setProgress(`Starting ${id} again, since it did not wake properly.`);
    await retryModelServerCall(deps.clock, signal, () => deps.launcher("stop_backend", { model: id }, signal));
    await this.#start();
    return true;
  }

  async #restartWithoutSleepers(): Promise<void> {
    const { id, gpus } = this.#server;
    this.#lackedRoom = false;
    await Promise.all(
      this.#sleepers.on(gpus).map((other) => this.#sleepers.stop(other, `${id} did not load beside it`)),
    );
    await this.#start();
  }

  #start(): Promise<unknown> {
    const { signal } = this.#ended;
    const request = { model: this.#server.id, gpus: [...this.#server.gpus] };
    const started = retryModelServerCall(this.#deps.clock, signal, () =>
      this.#deps.launcher("start_backend", request, signal),
    );
    const read = (): Promise<string | undefined> =>
      this.#status().then(
        (status) => status?.progress && `Starting ${status.model}: ${status.progress}.`,
        errorMessage,
      );
    return pollProgressDuring(this.#deps.clock, started, read, (progress) => this.#setProgress(progress));
  }

  async #watch(): Promise<void> {
    const { clock, config, gateway, scheduler } = this.#deps;
    const { id, gpus } = this.#server;
    const { signal } = this.#ended;
    const loadTimeoutMs = modelsOnServer(config, id)[0]?.[1].load_timeout ?? 0;
    let silentMs = 0;
    for (let last = clock.now(); ; await sleepOnClock(clock, this.up ? WATCH_MS : MODEL_POLL_MS, signal)) {
      const statusError = await this.checkAlive();
      signal.throwIfAborted();
      if (this.#lackedRoom) {
        await this.#restartWithoutSleepers();
        [silentMs, last] = [0, clock.now()];
        continue;
      }
      const refusal = await gateway("check_model", { model: id }, statusCallTimeoutSignal()).then(
        () => undefined,
        (error: unknown) => error,
      );
      signal.throwIfAborted();
      const mayBeBusy = this.#unprobed?.asleep === false && scheduler.load(id).used > 0;
      if (!refusal && this.#unprobed && (await this.#wakeOrRestart(mayBeBusy))) {
        [silentMs, last] = [0, clock.now()];
        continue;
      }
      const now = clock.now();
      // Time in which the gateway is unavailable does not count against the model.
      if (!isDaemonOrEngineUnavailable(refusal)) silentMs = refusal ? silentMs + now - last : 0;
      last = now;
      if (!refusal && !this.up) {
        this.up = true;
        scheduler.advance(id, "ready");
      }
      if (silentMs > (this.up ? UNHEALTHY_MS : loadTimeoutMs)) return this.#failAsUnresponsive(loadTimeoutMs);
      if (this.up) continue;
      const place = gpus.length > 0 ? ` on ${formatGpuList(gpus)}` : "";
      const elapsed = silentMs < 60_000 ? "" : `, ${Math.floor(silentMs / 60_000)}m so far`;
      this.#setProgress(
        isDaemonOrEngineUnavailable(refusal)
          ? errorMessage(refusal)
          : (statusError ?? `Loading ${id}${place}${elapsed}.`),
      );
    }
  }

  async #failAsUnresponsive(loadTimeoutMs: number): Promise<void> {
    const { id } = this.#server;
    const sentence = this.up
      ? `${this.#description()} stopped answering; the next task starts it again.`
      : `Model ${id} was not ready within ${formatDuration(loadTimeoutMs)}; raise its load_timeout, or check its args.`;
    const log = await this.#deps
      .launcher("read_backend_log", { model: id }, statusCallTimeoutSignal())
      .catch(() => undefined);
    this.#fail(new ModelServerError(sentence, log?.log_tail || undefined));
  }

  #exitFailure(status: ServerContainerStatus | undefined): ModelServerError {
    const server = this.#description();
    if (!status) return new ModelServerError(`${server} was removed from outside; the next task starts it again.`);
    const exited = `${server} exited${status.exit_code === undefined ? "" : ` with code ${status.exit_code}`}`;
    const model = findModelConfig(this.#deps.config, this.#server.id);
    const sentence =
      this.up || this.adopted
        ? `${exited}; read untrusted.error_detail. The next task starts it again.`
        : `${exited} while loading${explainLoadFailure(model, status.log_tail ?? "")}`;
    return new ModelServerError(sentence, status.log_tail);
  }

  #description(): string {
    return describeModelServer(this.#server.id, findModelConfig(this.#deps.config, this.#server.id));
  }

  #setProgress(progress: string): void {
    if (progress === this.progress) return;
    this.progress = progress;
    this.#changed();
  }

  #fail(failure: ModelServerError): void {
    if (this.#ended.signal.aborted) return;
    this.failure = failure;
    this.#deps.log.warn({ model: this.#server.id }, failure.message);
    this.#deps.scheduler.advance(this.#server.id, "stopping");
  }
}
