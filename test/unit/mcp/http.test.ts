import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { createRpcServer } from "../../../dist/rpc/server.js";
import { addWebRoutes } from "../../../dist/server/api/web-routes.js";
import { rawRequest } from "../../support/http.js";

const waits = [];
const app = createRpcServer({}, {}, { log: pino({ enabled: false }) });
addWebRoutes(app, () => (_name, _request, options) => new Promise(() => waits.push(options)));
const url = new URL("/mcp", await app.listen({ host: "127.0.0.1", port: 0 }));
afterAll(() => app.close());

test.each(["legacy", "auto"])(
  "progress arrives during a call, and a client that leaves ends the wait (%s)",
  async (mode) => {
    const client = new Client({ name: "planner", version: "1" }, { versionNegotiation: { mode } });
    await client.connect(new StreamableHTTPClientTransport(url));
    const seen = [];
    const onprogress = ({ message }) => seen.push(message);
    const call = client.callTool({ name: "dispatch_wait", arguments: { handle: "h" } }, { onprogress });
    await expect.poll(() => waits.length, { timeout: 10_000 }).toBe(1);
    const { signal, onProgress } = waits.pop();
    onProgress({ handle: "h", message: "Working." });
    await expect.poll(() => seen, { timeout: 10_000 }).toEqual(["h: Working."]);
    expect(signal.aborted).toBe(false);
    await Promise.all([client.close(), expect(call).rejects.toThrow()]);
    await expect.poll(() => signal.aborted, { timeout: 10_000 }).toBe(true);
  },
);

test.each([
  ["GET", "/mcp", "", 405],
  ["POST", "/mcp", "{", 400],
  ["POST", "/mcp", "[]", 400],
  ["POST", "/mcp?tools=nothing", "{}", 400],
])("%s %s with %j gets %i", async (method, path, body, status) => {
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  expect((await rawRequest({ host: url.hostname, port: url.port }, path, { method, headers, body })).status).toBe(
    status,
  );
});
