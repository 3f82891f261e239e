import { dataDirLayout } from "../../config/data-dir-layout.js";
import { isRemoteModel, type ModelConfig } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { findModel } from "../../config/user-and-model-lookup.js";
import { applyBodyOverrides } from "./apply-body-overrides.js";
import { HttpPools } from "./http-pools.js";
import { createLlamaCppUpstream } from "./llama-cpp.js";
import { OllamaClient } from "./ollama/api-client.js";
import { OllamaUpstream } from "./ollama/upstream.js";
import { RefusedRequestAdjuster } from "./refused-request-adjuster.js";
import { createRemoteUpstream } from "./remote-model.js";
import { createScriptedUpstream } from "./scripted-model.js";
import { type SendAttemptStats, sendOnce } from "./send-with-retries.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";
import { createVllmUpstream } from "./vllm.js";

/** The upstream of every configured model, and the connections that they share. */
export class UpstreamRegistry {
  readonly #config: Config;
  readonly #byName = new Map<string, { model: ModelConfig; upstream: Upstream }>();
  readonly #pools: HttpPools;
  /** Only the copy for a run has one that lasts. */
  #adapter: RefusedRequestAdjuster | undefined;

  constructor(config: Config, pools = new HttpPools()) {
    this.#config = config;
    this.#pools = pools;
  }

  get(name: string): Upstream {
    const model = this.model(name);
    const known = this.#byName.get(name);
    if (known?.model === model) return known.upstream;
    const upstream = this.#create(name, model);
    this.#byName.set(name, { model, upstream });
    return upstream;
  }

  /** A copy that config reloads do not affect, because a run must not change model half-way. */
  pinned(name: string): UpstreamRegistry {
    const upstreams = new UpstreamRegistry({ ...this.#config }, this.#pools);
    upstreams.#adapter = new RefusedRequestAdjuster();
    // A run that is recovered without its model is told so at its next request.
    if (Object.hasOwn(this.#config.models, name)) {
      upstreams.#byName.set(name, { model: this.model(name), upstream: this.get(name) });
    }
    return upstreams;
  }

  model(name: string): ModelConfig {
    return findModel(this.#config, name);
  }

  /** Returns a reply with status 200, or throws a `GatewayError`. */
  sendOnce(upstream: Upstream, call: UpstreamRequest, sending: SendAttemptStats): Promise<UpstreamReply> {
    const model = this.model(upstream.name);
    const { body, dropped } = applyBodyOverrides(call.body, model);
    sending.dropped = dropped;
    const adapter = this.#adapter ?? new RefusedRequestAdjuster();
    const adapted = isRemoteModel(model) ? adapter.wrap(upstream, dropped) : upstream;
    return sendOnce(adapted, { ...call, body }, sending);
  }

  close(): Promise<void> {
    return this.#pools.close();
  }

  #create(name: string, model: ModelConfig): Upstream {
    switch (model.backend) {
      case "anthropic":
      case "openai":
        return createRemoteUpstream(name, model, this.#pools);
      case "vllm":
        return createVllmUpstream(name, model, dataDirLayout(this.#config.data_dir).backendSocket(name), this.#pools);
      case "llama_cpp":
        return createLlamaCppUpstream(
          name,
          model,
          dataDirLayout(this.#config.data_dir).backendSocket(name),
          this.#pools,
        );
      case "ollama":
        return new OllamaUpstream(name, model, new OllamaClient(model.endpoint, this.#pools));
      case "script":
        return createScriptedUpstream(name, model);
    }
  }
}
