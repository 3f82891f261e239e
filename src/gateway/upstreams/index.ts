import { dataDirLayout } from "../../config/data-dir-layout.js";
import { findModel } from "../../config/lookup.js";
import type { ModelConfig } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { adjustBody } from "./adjust-body.js";
import type { Backend, UpstreamCall, UpstreamReply } from "./backend.js";
import { Network } from "./network.js";
import { OllamaBackend } from "./ollama/backend.js";
import { OllamaServer } from "./ollama/server.js";
import { type Attempts, sendPatiently } from "./patience.js";
import { remoteBackend } from "./remote.js";
import { scriptBackend } from "./script.js";
import { vllmBackend } from "./vllm.js";

/** What the request log is told of sending a request. */
export interface Sending extends Attempts {
  /** The fields that `drop_params` took out. */
  dropped: string[];
}

/** The way to every configured model, and the connections that they share. */
export class Bridge {
  readonly #config: Config;
  readonly #backends = new Map<string, { model: ModelConfig; backend: Backend }>();
  readonly #network: Network;

  constructor(config: Config, network = new Network()) {
    this.#config = config;
    this.#network = network;
  }

  backend(name: string): Backend {
    const model = this.model(name);
    const known = this.#backends.get(name);
    if (known?.model === model) return known.backend;
    const backend = this.#create(name);
    this.#backends.set(name, { model, backend });
    return backend;
  }

  /** The way to a model as it is configured now, which no reload changes. A run must not change model half-way. */
  pinned(name: string): Bridge {
    const bridge = new Bridge({ ...this.#config }, this.#network);
    // A run that is recovered without its model is told so at its next request.
    if (Object.hasOwn(this.#config.models, name)) {
      bridge.#backends.set(name, { model: this.model(name), backend: this.backend(name) });
    }
    return bridge;
  }

  model(name: string): ModelConfig {
    return findModel(this.#config, name);
  }

  /** Gives a reply with status 200, or throws a fault. */
  send(backend: Backend, call: UpstreamCall, sending: Sending): Promise<UpstreamReply> {
    const { body, dropped } = adjustBody(call.body, this.model(backend.name));
    sending.dropped = dropped;
    return sendPatiently(backend, { ...call, body }, this.#config.limits, sending);
  }

  close(): Promise<void> {
    return this.#network.close();
  }

  #create(name: string): Backend {
    const model = this.model(name);
    switch (model.backend) {
      case "anthropic":
      case "openai":
        return remoteBackend(name, model, this.#network);
      case "vllm":
        return vllmBackend(name, model, dataDirLayout(this.#config.data_dir).backendSocket(name), this.#network);
      case "ollama":
        return new OllamaBackend(name, model, new OllamaServer(model.endpoint, this.#network));
      case "script":
        return scriptBackend(name, model);
    }
  }
}
