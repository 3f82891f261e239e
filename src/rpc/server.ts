import type { IncomingMessage } from "node:http";
import { finished } from "node:stream/promises";
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import type { Logger } from "pino";
import type { z } from "zod";
import { AgentboxError, toAgentboxError } from "../contract/errors.js";
import { NDJSON_MIME, type Operations, type ResponseOf, type StreamLine } from "../contract/public/operation-types.js";
import type { Progress } from "../contract/public/results.js";
import { parseRequest } from "../contract/validate.js";
import { errnoCode, errorMessage } from "../util/errors.js";
import { formatBytes, MIB } from "../util/units.js";

const DISCARD_MS = 10_000;

export interface CallContext {
  /** Fires when the caller has gone. Use it to end a wait, never to stop a task. */
  signal: AbortSignal;
  progress(progress: Progress): void;
}

export type RpcHandlers<Api extends Operations> = {
  [Name in keyof Api]: (
    request: z.output<Api[Name]["request"]>,
    context: CallContext,
    http: FastifyRequest,
  ) => Promise<ResponseOf<Api[Name]>> | ResponseOf<Api[Name]>;
};

export interface RpcServerOptions {
  log: Logger;
  maxBodyBytes?: number;
  /** Called for every call that ends in an error. `body` is not validated. */
  onError?(operation: string, body: unknown, error: AgentboxError, http: FastifyRequest): void;
}

function toRpcError(error: unknown, maxBodyBytes: number): AgentboxError {
  const code = errnoCode(error);
  if (code === "FST_ERR_CTP_BODY_TOO_LARGE") {
    return new AgentboxError("invalid_request", `The request is over ${formatBytes(maxBodyBytes)}; make it shorter.`);
  }
  if (code?.startsWith("FST_ERR_CTP_")) {
    return new AgentboxError("invalid_request", `The request must be JSON: ${errorMessage(error)}.`);
  }
  return toAgentboxError(error);
}

/** A caller that is still sending would get a broken pipe in place of the refusal. */
async function discardBody(request: IncomingMessage): Promise<void> {
  if (!request.complete) await finished(request.resume(), { signal: AbortSignal.timeout(DISCARD_MS) }).catch(() => {});
}

function writeLine(reply: FastifyReply, line: StreamLine): void {
  if (!reply.raw.headersSent) reply.hijack().raw.writeHead(200, { "content-type": NDJSON_MIME });
  reply.raw.write(`${JSON.stringify(line)}\n`);
}

function contextFor(request: FastifyRequest, reply: FastifyReply): CallContext {
  const callerGone = new AbortController();
  reply.raw.on("close", () => callerGone.abort());
  const takesProgress = request.headers.accept?.includes(NDJSON_MIME);
  return {
    signal: callerGone.signal,
    progress: (progress): void => {
      // A caller that does not read misses progress instead of filling our memory.
      if (takesProgress && !reply.raw.writableNeedDrain && !reply.raw.writableEnded) writeLine(reply, { progress });
    },
  };
}

/** Serves each operation as `POST /v1/<name>`, and `GET /healthz`. The caller adds routes and listens. */
export function createRpcServer<Api extends Operations>(
  api: Api,
  handlers: RpcHandlers<Api>,
  { log, maxBodyBytes = MIB, onError }: RpcServerOptions,
): FastifyInstance {
  const app = Fastify({ bodyLimit: maxBodyBytes, forceCloseConnections: true, return503OnClosing: false });
  // The body is JSON whatever its label, so that a bare `curl -d` works.
  const parseJson = app.getDefaultJsonParser("error", "ignore");
  app.removeAllContentTypeParsers();
  app.addContentTypeParser<string>("*", { parseAs: "string" }, (request, body, done) =>
    parseJson(request, body || "{}", done),
  );

  const report = (request: FastifyRequest, thrown: unknown): AgentboxError => {
    const error = toRpcError(thrown, maxBodyBytes);
    const operation = request.routeOptions.url?.replace("/v1/", "") ?? "";
    if (error.code === "internal") log.error({ err: thrown, operation }, "call failed");
    onError?.(operation, request.body, error, request);
    return error;
  };
  app.setErrorHandler(async (thrown, request, reply) => {
    const error = report(request, thrown);
    await discardBody(request.raw);
    return reply.code(error.httpStatus).send(error.toJSON());
  });
  app.setNotFoundHandler((request, reply) => {
    const error = new AgentboxError("not_found", `There is no route ${request.method} ${request.url.slice(0, 200)}.`);
    return reply.code(404).send(error.toJSON());
  });
  app.get("/healthz", () => ({ ok: true }));

  for (const [name, operation] of Object.entries(api)) {
    const handler = handlers[name] as (request: unknown, context: CallContext, http: FastifyRequest) => unknown;
    app.post(`/v1/${name}`, async (request, reply) => {
      const context = contextFor(request, reply);
      try {
        const result = await handler(parseRequest(operation.request, request.body ?? {}), context, request);
        if (!reply.raw.headersSent) return result;
        writeLine(reply, { result });
      } catch (thrown) {
        if (context.signal.aborted) return reply.hijack();
        if (!reply.raw.headersSent) throw thrown;
        writeLine(reply, report(request, thrown).toJSON());
      }
      reply.raw.end();
      return reply;
    });
  }
  return app;
}
