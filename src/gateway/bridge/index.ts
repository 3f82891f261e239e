import { findModel } from "../../contract/config/lookup.js";
import type { ModelConfig } from "../../contract/config/models.js";
import type { Config } from "../../contract/config/schema.js";
import { layoutOf } from "../../contract/layout.js";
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
  readonly #backends = new Map<string, Backend>();
  readonly #network = new Network();

  constructor(config: Config) {
    this.#config = config;
  }

  backend(name: string): Backend {
    const backend = this.#backends.get(name) ?? this.#create(name);
    this.#backends.set(name, backend);
    return backend;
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
        return vllmBackend(name, model, layoutOf(this.#config.data_dir).backendSocket(name), this.#network);
      case "ollama":
        return new OllamaBackend(name, model, new OllamaServer(model.endpoint, this.#network));
      case "script":
        return scriptBackend(name, model);
    }
  }
}
