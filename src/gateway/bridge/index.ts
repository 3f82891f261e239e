import { Agent } from "undici";
import { findModel } from "../../contract/config/lookup.js";
import type { Config } from "../../contract/config/schema.js";
import type { Backend } from "./backend.js";
import { remoteBackend } from "./remote.js";
import { scriptBackend } from "./script.js";

/** The way to every configured model, and the connections that they share. */
export class Bridge {
  readonly #config: Config;
  readonly #backends = new Map<string, Backend>();
  // A cold or queued model is silent for longer than undici's five minutes. The run's deadline is the limit.
  readonly #dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

  constructor(config: Config) {
    this.#config = config;
  }

  backend(name: string): Backend {
    const backend = this.#backends.get(name) ?? this.#create(name);
    this.#backends.set(name, backend);
    return backend;
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }

  #create(name: string): Backend {
    const model = findModel(this.#config, name);
    switch (model.backend) {
      case "anthropic":
      case "openai":
        return remoteBackend(name, model, this.#dispatcher);
      case "script":
        return scriptBackend(name, model);
    }
  }
}
