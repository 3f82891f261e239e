// The floor for the gateway: parses a request, serialises it again, forwards it to the given port, and pipes the reply.
import { Agent, createServer, request } from "node:http";

const [socketPath, port] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
  const chunks = [];
  incoming.on("data", (chunk) => chunks.push(chunk));
  incoming.on("end", () => {
    const body = Buffer.from(JSON.stringify(JSON.parse(Buffer.concat(chunks).toString())));
    request({ host: "127.0.0.1", port, path: incoming.url, method: "POST", agent }, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode, { "content-type": "text/event-stream" }));
    }).end(body);
  });
}).listen(socketPath, () => process.send({}));
process.on("disconnect", () => process.exit());
