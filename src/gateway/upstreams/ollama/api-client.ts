import { setTimeout as sleep } from "node:timers/promises";
import { type Dispatcher, request } from "undici";
import { AgentboxError } from "../../../contract/errors.js";
import { messageOf } from "../../../util/errors.js";
import { isCount, type JsonObject, objectsOf, parseObject, stringOf } from "../../../util/json.js";
import { formatDuration, MIB } from "../../../util/units.js";
import type { ConnectionPools } from "../connection-pools.js";
import { connectFailureReason } from "../errors.js";
import { readBodyText } from "../reply-body.js";

const ANSWER_MS = 15_000;
const MAX_ANSWER_BYTES = 8 * MIB;
/** A request that is running finishes first. */
const UNLOAD_MS = 120_000;
const POLL_MS = 100;

export interface LoadedOllamaModel {
  name: string;
  window: number | undefined;
}

export interface OllamaResponse {
  status: number;
  body: JsonObject;
}

/** A model's name as Ollama lists it. */
export function normaliseOllamaName(name: string): string {
  const short = name.toLowerCase().replace(/^(registry\.ollama\.ai\/)?(library\/)?/, "");
  return /:[^/]*$/.test(short) ? short : `${short}:latest`;
}

/** Reduces text from Ollama to one short line. */
export function toShortLine(error: unknown): string {
  return stringOf(error)
    .replace(/[\p{Cc}\s]+/gu, " ")
    .trim()
    .slice(0, 400);
}

/** The native API of one Ollama server. */
export class OllamaClient {
  readonly endpoint: string;
  readonly #pools: ConnectionPools;

  constructor(endpoint: string, pools: ConnectionPools) {
    this.endpoint = endpoint;
    this.#pools = pools;
  }

  /** Connection errors are thrown as they are. */
  open(path: string, body: object | undefined, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const dispatcher = this.#pools.dispatcherFor(new URL(this.endpoint).hostname);
    const post = body && {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    };
    return request(`${this.endpoint}/api/${path}`, { ...post, dispatcher, signal });
  }

  async call(path: string, body?: object, signal = AbortSignal.timeout(ANSWER_MS)): Promise<OllamaResponse> {
    try {
      const reply = await this.open(path, body, signal);
      return { status: reply.statusCode, body: parseObject(await readBodyText(reply.body, MAX_ANSWER_BYTES)) ?? {} };
    } catch (cause) {
      const reason = connectFailureReason(cause) ?? messageOf(cause);
      const sentence = `Ollama does not answer at ${this.endpoint} (${reason}); start it with \`ollama serve\`, or correct the model's endpoint.`;
      throw new AgentboxError("backend_unavailable", sentence, { cause });
    }
  }

  /** A server that is not running holds no memory. */
  async loaded(): Promise<LoadedOllamaModel[]> {
    const answer = await this.call("ps").catch((error: AgentboxError) =>
      connectFailureReason(error.cause) === "ECONNREFUSED" ? undefined : Promise.reject(error),
    );
    if (answer && answer.status !== 200) throw this.notOllama(answer);
    return objectsOf(answer?.body.models).map(({ name, context_length: window }) => ({
      name: toShortLine(name),
      window: isCount(window) ? window : undefined,
    }));
  }

  /** Ollama says "unloaded" before the memory is free, so only the list of loaded models is believed. */
  async unload(shouldUnload: (name: string) => boolean): Promise<void> {
    for (const giveUpAt = Date.now() + UNLOAD_MS; ; await sleep(POLL_MS)) {
      const names = (await this.loaded()).map(({ name }) => name).filter(shouldUnload);
      if (names.length === 0) return;
      if (Date.now() > giveUpAt) {
        const sentence = `Ollama at ${this.endpoint} has not unloaded ${names.join(", ")} after ${formatDuration(UNLOAD_MS)}; something else is using it.`;
        throw new AgentboxError("backend_unavailable", sentence);
      }
      await Promise.all(names.map((model) => this.call("generate", { model, keep_alive: 0 })));
    }
  }

  notOllama({ status }: OllamaResponse): AgentboxError {
    const sentence = `The server at ${this.endpoint} does not answer as Ollama does (status ${status}); correct the model's endpoint.`;
    return new AgentboxError("backend_unavailable", sentence);
  }
}
