import { setTimeout as sleep } from "node:timers/promises";
import type { Dispatcher } from "undici";
import { AgentboxError } from "../../../contract/errors.js";
import { messageOf } from "../../../util/errors.js";
import { isCount, type JsonObject, objectsOf, parseObject, stringOf } from "../../../util/json.js";
import { formatDuration, MIB } from "../../../util/units.js";
import { connectFailure } from "../faults.js";
import type { Network } from "../network.js";
import { readText } from "../reply-body.js";
import { request } from "../undici.js";

const ANSWER_MS = 15_000;
const MAX_ANSWER_BYTES = 8 * MIB;
/** A request that is running finishes first. */
const UNLOAD_MS = 120_000;
const POLL_MS = 100;

export interface Loaded {
  name: string;
  window: number | undefined;
}

export interface Answer {
  status: number;
  body: JsonObject;
}

/** A model's name as Ollama lists it. */
export function listedName(name: string): string {
  const short = name.toLowerCase().replace(/^(registry\.ollama\.ai\/)?(library\/)?/, "");
  return /:[^/]*$/.test(short) ? short : `${short}:latest`;
}

/** Ollama's words for a failure, as one bounded line. */
export function wordsOf(error: unknown): string {
  return stringOf(error)
    .replace(/[\p{Cc}\s]+/gu, " ")
    .trim()
    .slice(0, 400);
}

/** The native API of one Ollama server. */
export class OllamaServer {
  readonly endpoint: string;
  readonly #network: Network;

  constructor(endpoint: string, network: Network) {
    this.endpoint = endpoint;
    this.#network = network;
  }

  /** Throws whatever the connection does. */
  open(path: string, body: object | undefined, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const dispatcher = this.#network.dispatcherFor(new URL(this.endpoint).hostname);
    const post = body && {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    };
    return request(`${this.endpoint}/api/${path}`, { ...post, dispatcher, signal });
  }

  async ask(path: string, body?: object, signal = AbortSignal.timeout(ANSWER_MS)): Promise<Answer> {
    try {
      const reply = await this.open(path, body, signal);
      return { status: reply.statusCode, body: parseObject(await readText(reply.body, MAX_ANSWER_BYTES)) ?? {} };
    } catch (cause) {
      const reason = connectFailure(cause) ?? messageOf(cause);
      const sentence = `Ollama does not answer at ${this.endpoint} (${reason}); start it with \`ollama serve\`, or correct the model's endpoint.`;
      throw new AgentboxError("backend_unavailable", sentence, { cause });
    }
  }

  /** A server that is not running holds no memory. */
  async loaded(): Promise<Loaded[]> {
    const answer = await this.ask("ps").catch((error: AgentboxError) =>
      connectFailure(error.cause) === "ECONNREFUSED" ? undefined : Promise.reject(error),
    );
    if (answer && answer.status !== 200) throw this.notOllama(answer);
    return objectsOf(answer?.body.models).map(({ name, context_length: window }) => ({
      name: wordsOf(name),
      window: isCount(window) ? window : undefined,
    }));
  }

  /** Ollama says "unloaded" before the memory is free, so only the list of loaded models is believed. */
  async unload(isDoomed: (name: string) => boolean): Promise<void> {
    for (const giveUpAt = Date.now() + UNLOAD_MS; ; await sleep(POLL_MS)) {
      const names = (await this.loaded()).map(({ name }) => name).filter(isDoomed);
      if (names.length === 0) return;
      if (Date.now() > giveUpAt) {
        const sentence = `Ollama at ${this.endpoint} has not unloaded ${names.join(", ")} after ${formatDuration(UNLOAD_MS)}; something else is using it.`;
        throw new AgentboxError("backend_unavailable", sentence);
      }
      await Promise.all(names.map((model) => this.ask("generate", { model, keep_alive: 0 })));
    }
  }

  notOllama({ status }: Answer): AgentboxError {
    const sentence = `The server at ${this.endpoint} does not answer as Ollama does (status ${status}); correct the model's endpoint.`;
    return new AgentboxError("backend_unavailable", sentence);
  }
}
