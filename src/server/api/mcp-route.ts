import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ReadableStream } from "node:stream/web";
import { createMcpHandler } from "@modelcontextprotocol/server";
import type { FastifyReply, FastifyRequest } from "fastify";
import type { ApiCaller } from "../../client/operation-effects.js";
import { createMcpServer } from "../../mcp/server.js";
import { parseToolList } from "../../mcp/tools.js";

function webRequest({ method, headers }: FastifyRequest, signal: AbortSignal): Request {
  const passed = Object.entries(headers).filter((header): header is [string, string] => typeof header[1] === "string");
  return new Request("http://localhost/mcp", { method, headers: passed, signal });
}

/** Answers one MCP request over streamable HTTP. It keeps no session, so clients survive a restart of the server. */
export async function serveMcp(request: FastifyRequest, reply: FastifyReply, call: ApiCaller): Promise<FastifyReply> {
  const { tools: asked } = request.query as { tools?: string | string[] };
  const tools = asked === undefined ? undefined : parseToolList(String(asked));
  const callerGone = new AbortController();
  reply.raw.on("close", () => callerGone.abort());
  const handler = createMcpHandler(() => createMcpServer({ call, tools }));
  try {
    const answer = await handler.fetch(webRequest(request, callerGone.signal), { parsedBody: request.body });
    reply.headers(Object.fromEntries(answer.headers)).hijack();
    reply.raw.writeHead(answer.status, reply.getHeaders() as Record<string, string>).flushHeaders();
    const body = answer.body ? Readable.fromWeb(answer.body as ReadableStream) : Readable.from([]);
    // It fails only when the caller has gone.
    await pipeline(body, reply.raw).catch(() => {});
    return reply;
  } finally {
    await handler.close();
  }
}
