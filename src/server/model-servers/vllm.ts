import type { BackendStatus } from "../../contract/internal/model-server-api.js";
import { messageOf } from "../../util/errors.js";
import { formatDuration } from "../../util/units.js";
import { isAway } from "../lifecycle/drive.js";
import { pause } from "../scheduler/clock.js";
import { modelsOn } from "../scheduler/pools.js";
import { type Engine, gpuNames } from "../scheduler/state.js";
import { BackendFailure, type BackendIo, briefly, POLL_MS, retry, withProgress } from "./io.js";

const WATCH_MS = 2000;
/** A loaded vLLM whose engine has died may keep its container running. */
const UNHEALTHY_MS = 60_000;

/** One life of a vLLM container: its start, its load and the watch for its death. */
export class VllmLife {
  /** Whether it has ever passed a health check. */
  up = false;
  /** Whether the last server started it. */
  adopted = false;
  failure: BackendFailure | undefined;
  progress: string;
  readonly #io: BackendIo;
  readonly #engine: Engine;
  readonly #changed: () => void;
  readonly #ended = new AbortController();

  constructor(io: BackendIo, engine: Engine, changed: () => void) {
    this.#io = io;
    this.#engine = engine;
    this.#changed = changed;
    this.progress = `Starting ${engine.id}.`;
  }

  /** `found` is what the last server left behind. */
  begin(found: BackendStatus | undefined): void {
    this.adopted = found !== undefined;
    const live = async (): Promise<void> => {
      if (!found || found.state === "pulling") await this.#start();
      await this.#watch();
    };
    live().catch((error) => this.#fail(new BackendFailure(messageOf(error))));
  }

  /** Stops watching. The container is left as it is. */
  end(): void {
    this.#ended.abort();
  }

  /** Sees whether the container still runs. Resolves with the cause if that cannot be told. */
  async look(): Promise<string | undefined> {
    try {
      const status = await this.#status();
      if (!status || status.state === "exited") this.#fail(this.#death(status));
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  }

  async #status(): Promise<BackendStatus | undefined> {
    const { backends } = await this.#io.launcher("list_backends", {}, briefly());
    return backends.find(({ model }) => model === this.#engine.id);
  }

  #start(): Promise<unknown> {
    const { signal } = this.#ended;
    const request = { model: this.#engine.id, gpus: [...this.#engine.gpus] };
    const started = retry(this.#io, signal, () => this.#io.launcher("start_backend", request, signal));
    const read = (): Promise<string | undefined> =>
      this.#status().then((status) => status?.progress && `Starting ${status.model}: ${status.progress}.`, messageOf);
    return withProgress(this.#io, started, read, (progress) => this.#tell(progress));
  }

  async #watch(): Promise<void> {
    const { clock, config, gateway, scheduler } = this.#io;
    const { id, gpus } = this.#engine;
    const { signal } = this.#ended;
    const loadTimeoutMs = modelsOn(config, id)[0]?.[1].load_timeout ?? 0;
    let silentMs = 0;
    for (let last = clock.now(); ; await pause(clock, this.up ? WATCH_MS : POLL_MS, signal)) {
      const blind = await this.look();
      signal.throwIfAborted();
      const refusal = await gateway("check_model", { model: id }, briefly()).then(
        () => undefined,
        (error: unknown) => error,
      );
      signal.throwIfAborted();
      const now = clock.now();
      // While the gateway is away the silence is not the model's.
      if (!isAway(refusal)) silentMs = refusal ? silentMs + now - last : 0;
      last = now;
      if (!refusal && !this.up) {
        this.up = true;
        scheduler.advance(id, "ready");
      }
      if (silentMs > (this.up ? UNHEALTHY_MS : loadTimeoutMs)) return this.#giveUp(loadTimeoutMs);
      if (this.up) continue;
      const place = gpus.length > 0 ? ` on ${gpuNames(gpus)}` : "";
      const sofar = silentMs < 60_000 ? "" : `, ${Math.floor(silentMs / 60_000)}m so far`;
      this.#tell(isAway(refusal) ? messageOf(refusal) : (blind ?? `Loading ${id}${place}${sofar}.`));
    }
  }

  async #giveUp(loadTimeoutMs: number): Promise<void> {
    const { id } = this.#engine;
    const sentence = this.up
      ? `The vLLM server of ${id} stopped answering; the next task starts it again.`
      : `Model ${id} was not ready within ${formatDuration(loadTimeoutMs)}; raise its load_timeout, or check its args.`;
    const log = await this.#io.launcher("read_backend_log", { model: id }, briefly()).catch(() => undefined);
    this.#fail(new BackendFailure(sentence, log?.log_tail || undefined));
  }

  #death(status: BackendStatus | undefined): BackendFailure {
    const server = `The vLLM server of ${this.#engine.id}`;
    if (!status) return new BackendFailure(`${server} was removed from outside; the next task starts it again.`);
    const exited = `${server} exited${status.exit_code === undefined ? "" : ` with code ${status.exit_code}`}`;
    const sentence =
      this.up || this.adopted
        ? `${exited}; read untrusted.error_detail. The next task starts it again.`
        : `${exited} while loading; read untrusted.error_detail, then correct the model's settings.`;
    return new BackendFailure(sentence, status.log_tail);
  }

  #tell(progress: string): void {
    if (progress === this.progress) return;
    this.progress = progress;
    this.#changed();
  }

  #fail(failure: BackendFailure): void {
    if (this.#ended.signal.aborted) return;
    this.failure = failure;
    this.#io.log.warn({ model: this.#engine.id }, failure.message);
    this.#io.scheduler.advance(this.#engine.id, "stopping");
  }
}
