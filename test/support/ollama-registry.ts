import { once } from "node:events";
import { createServer } from "node:http";
import { blobDigest, PARAMETERS } from "./ollama.js";

/** A model registry on loopback. */
export async function startRegistry() {
  const manifests = new Map();
  const blobs = new Map();
  let gate = Promise.resolve();

  const server = createServer(async ({ url, method, headers }, response) => {
    const [, name, kind, id] = /^\/(?:v2|bytes)\/test\/([^/]+)\/(manifests|blobs)\/(.+)$/.exec(url) ?? [];
    const found = kind === "blobs" ? blobs.get(id) : manifests.get(name);
    if (!found) return response.writeHead(404).end('{"errors":[{"code":"MANIFEST_UNKNOWN"}]}');
    if (kind === "manifests") return response.end(found);
    if (method === "HEAD") return response.writeHead(200, { "content-length": found.length }).end();
    // Ollama asks where the bytes are, and then fetches them from there.
    if (url.startsWith("/v2"))
      return response.writeHead(200, { location: `http://${host}/bytes${url.slice(3)}` }).end();
    const [first, last] = headers.range.match(/\d+/g).map(Number);
    const part = found.subarray(first, last + 1);
    response.writeHead(206, { "content-length": part.length }).write(part.subarray(0, part.length >> 1));
    await gate;
    response.end(part.subarray(part.length >> 1));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const host = `127.0.0.1:${server.address().port}`;

  const layer = (type, content) => {
    const bytes = Buffer.from(content);
    blobs.set(blobDigest(bytes), bytes);
    return { mediaType: `application/vnd.ollama.image.${type}`, digest: blobDigest(bytes), size: bytes.length };
  };
  const nameOf = (name) => `${host}/test/${name}`;

  return {
    nameOf,

    /** Offers a model from gguf.ts, and gives the name to pull. */
    publish(name, { gguf, template }) {
      const layers = [layer("model", gguf), layer("template", template), layer("params", JSON.stringify(PARAMETERS))];
      manifests.set(name, JSON.stringify({ schemaVersion: 2, layers }));
      return nameOf(name);
    },

    /** Stops downloads halfway, until the function that it gives is called. */
    hold() {
      let release;
      gate = new Promise((resolve) => {
        release = resolve;
      });
      return release;
    },

    async close() {
      server.closeAllConnections();
      await once(server.close(), "close");
    },
  };
}
