import { StringDecoder } from "node:string_decoder";
import { setTimeout as sleep } from "node:timers/promises";
import { type Dispatcher, request } from "undici";
import { AgentboxError } from "../../../contract/errors.js";
import { untrustedCertificateAdvice } from "../../../service/ca-certificates.js";
import { errorMessage } from "../../../util/errors.js";
import { isCount, isObject, type JsonObject, objectsInArray, parseObject, stringOrEmpty } from "../../../util/json.js";
import { formatBytes, formatDuration, MIB } from "../../../util/units.js";
import { connectFailureReason } from "../errors.js";
import type { HttpPools } from "../http-pools.js";
import { MAX_REPLY_BYTES, readBodyText } from "../reply-body.js";
import type { UpstreamReply } from "../upstream-interface.js";

const ANSWER_MS = 15_000;
const MAX_ANSWER_BYTES = 8 * MIB;
/** A request that is running finishes first. */
const UNLOAD_MS = 120_000;
const POLL_MS = 100;

interface LoadedOllamaModel {
  name: string;
  window: number | undefined;
}

interface OllamaResponse {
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
  return stringOrEmpty(error)
    .replace(/[\p{Cc}\s]+/gu, " ")
    .trim()
    .slice(0, 400);
}

/** The native API of one Ollama server. */
export class OllamaClient {
  readonly endpoint: string;
  readonly #pools: HttpPools;

  constructor(endpoint: string, pools: HttpPools) {
    this.endpoint = endpoint;
    this.#pools = pools;
  }

  /** Connection errors are thrown as they are. */
  open(path: string, body: object | undefined, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const dispatcher = this.#pools.dispatcherFor(new URL(this.endpoint).hostname);
    const headers = { "content-type": "application/json" };
    const post = body && { method: "POST", body: JSON.stringify(body), headers };
    return request(`${this.endpoint}/api/${path}`, { ...post, dispatcher, signal });
  }

  async call(path: string, body?: object, signal = AbortSignal.timeout(ANSWER_MS)): Promise<OllamaResponse> {
    try {
      const reply = await this.open(path, body, signal);
      return { status: reply.statusCode, body: parseObject(await readBodyText(reply.body, MAX_ANSWER_BYTES)) ?? {} };
    } catch (cause) {
      const reason = connectFailureReason(cause) ?? errorMessage(cause);
      const advice =
        untrustedCertificateAdvice(reason) ?? "start it with `ollama serve`, or correct the model's endpoint.";
      const sentence = `Ollama does not answer at ${this.endpoint} (${reason}); ${advice}`;
      throw new AgentboxError("backend_unavailable", sentence, { cause });
    }
  }

  /** A server that is not running holds no memory. */
  async loaded(): Promise<LoadedOllamaModel[]> {
    const answer = await this.call("ps").catch((error: AgentboxError) =>
      connectFailureReason(error.cause) === "ECONNREFUSED" ? undefined : Promise.reject(error),
    );
    if (answer && answer.status !== 200) throw this.notOllama(answer);
    return objectsInArray(answer?.body.models).map(({ name, context_length: window }) => ({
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

/** The objects of a body that has one on each line, as many at a time as have arrived. */
export async function* readJsonLines(body: UpstreamReply["body"]): AsyncGenerator<JsonObject[]> {
  const decoder = new StringDecoder("utf8");
  const parse = (lines: string[]): JsonObject[] => lines.map(parseObject).filter(isObject);
  let rest = "";
  for await (const chunk of body) {
    const lines = decoder.write(chunk).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    if (rest.length > MAX_REPLY_BYTES) throw new Error("the reply is too large");
    yield parse(lines);
  }
  yield parse([rest]);
}

/** As for Docker, a registry on the server's own host needs no TLS. */
const LOOPBACK_REGISTRY = /^(localhost|127(\.\d+){3})(:\d+)?\//;

/** A failed pull has status 200 too, so only the line `success` counts. */
export async function pullOllamaModel(
  server: OllamaClient,
  model: string,
  onProgress: (message: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const layers = new Map<unknown, { completed: number; total: number }>();
  const sum = (key: "completed" | "total"): number => [...layers.values()].reduce((all, one) => all + one[key], 0);
  let reason = "the download broke off";
  onProgress(`pulling ${model}`);
  try {
    const { body } = await server.open("pull", { model, insecure: LOOPBACK_REGISTRY.test(model) }, signal);
    for await (const lines of readJsonLines(body)) {
      for (const { status, error, digest, total, completed } of lines) {
        if (status === "success") return;
        if (error) reason = toShortLine(error);
        if (!isCount(total)) continue;
        layers.set(digest, { total, completed: isCount(completed) ? completed : 0 });
        onProgress(`pulling ${model}: ${formatBytes(sum("completed"))} of ${formatBytes(sum("total"))}`);
      }
    }
  } catch (error) {
    reason = errorMessage(error);
  }
  const sentence = `Ollama could not pull ${model} (${reason}); check ollama_model, and that Ollama can reach its registry.`;
  throw new AgentboxError("backend_unavailable", sentence);
}
