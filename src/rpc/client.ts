import { request as httpRequest, type IncomingMessage, type RequestOptions } from "node:http";
import type { ServiceName } from "../config/data-dir-layout.js";
import { AgentboxError, fromErrorBody } from "../contract/errors.js";
import {
  NDJSON_MIME,
  type Operations,
  type RequestOf,
  type ResponseOf,
  type StreamLine,
} from "../contract/public/operation-types.js";
import type { Progress } from "../contract/public/results.js";

/** Where a control API listens. */
export interface Endpoint {
  connection: Pick<RequestOptions, "socketPath" | "host" | "port" | "protocol" | "agent">;
  headers?: Record<string, string>;
  /** The error message for when it does not answer. */
  unreachable(cause: unknown): string;
}

export interface CallOptions {
  signal?: AbortSignal | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
}

function send(endpoint: Endpoint, name: string, body: unknown, options: CallOptions): Promise<IncomingMessage> {
  const accept = options.onProgress ? NDJSON_MIME : "application/json";
  return new Promise((resolve, reject) => {
    const headers = { ...endpoint.headers, "content-type": "application/json", accept };
    // No pooling: a kept-alive connection to a process that has since restarted would fail a healthy call.
    const target = { agent: false, ...endpoint.connection, method: "POST", path: `/v1/${name}`, headers };
    httpRequest({ ...target, signal: options.signal }, resolve)
      .on("error", reject)
      .end(JSON.stringify(body));
  });
}

async function readAnswer(response: IncomingMessage, options: CallOptions): Promise<unknown> {
  const streamed = response.headers["content-type"]?.startsWith(NDJSON_MIME);
  let pending = "";
  for await (const chunk of response.setEncoding("utf8")) {
    pending += chunk;
    if (!streamed) continue;
    const lines = pending.split("\n");
    pending = lines.pop() ?? "";
    for (const text of lines) {
      const line = JSON.parse(text) as StreamLine;
      if ("result" in line) return line.result;
      if ("error" in line) throw fromErrorBody(line);
      options.onProgress?.(line.progress);
    }
  }
  if (streamed) throw new Error("the answer ended early");
  const answer: unknown = JSON.parse(pending);
  if (response.statusCode !== 200) throw fromErrorBody(answer);
  return answer;
}

/** Makes one call. A refusal keeps its code; a connection that fails or breaks is `daemon_unavailable`. */
export async function callEndpoint(
  endpoint: Endpoint,
  name: string,
  body: unknown,
  options: CallOptions = {},
): Promise<unknown> {
  try {
    return await readAnswer(await send(endpoint, name, body, options), options);
  } catch (cause) {
    options.signal?.throwIfAborted();
    if (cause instanceof AgentboxError) throw cause;
    throw new AgentboxError("daemon_unavailable", endpoint.unreachable(cause), { cause });
  }
}

export type RpcClient<Api extends Operations> = <Name extends keyof Api & string>(
  name: Name,
  request: RequestOf<Api[Name]>,
  signal?: AbortSignal,
) => Promise<ResponseOf<Api[Name]>>;

/** A typed caller of another process's control socket. `invocation` is for that process's log. */
export function createRpcClient<Api extends Operations>(
  api: Api,
  service: ServiceName,
  socketPath: string,
  invocation?: string,
): RpcClient<Api> {
  const endpoint: Endpoint = {
    connection: { socketPath },
    unreachable: () => `The agentbox ${service} does not answer on ${socketPath}; start it and try again.`,
  };
  return async (name, request, signal) => {
    const route = invocation ? `${name}?invocation=${invocation}` : name;
    const answer = await callEndpoint(endpoint, route, request, { signal });
    return api[name]?.response.parse(answer) as ResponseOf<Api[typeof name]>;
  };
}
