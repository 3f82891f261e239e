import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** One request with exactly these headers, which `fetch` would not allow. */
export async function rawRequest(target, path, { method = "POST", headers = {}, body = "" } = {}) {
  const [response] = await once(request({ ...target, path, method, headers, agent: false }).end(body), "response");
  const content = await text(response);
  return { status: response.statusCode, headers: response.headers, body: content && JSON.parse(content) };
}
