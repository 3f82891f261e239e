// A model server that costs next to nothing, as a child process. A request's path is /PACE/PROTOCOL/...
import { once } from "node:events";
import { createServer } from "node:http";
import { getProtocol } from "../../dist/gateway/protocols/route-table.js";

const EVENTS = 200;
const FLOOD_BYTES = 64 * 2 ** 20;
const WORDS = "The tests pass now , so I will look at the second case : “empty input” .".split(" ");

function replyIn(protocol, texts) {
  const writer = getProtocol(protocol).createWriter({ id: "1", model: "model", createdAt: 0, wantsUsage: true });
  // So few tokens that a task's usual budget lasts through the benchmark.
  const usage = { input_tokens: 1, output_tokens: 1, cache_read_tokens: 0, cache_write_tokens: 0 };
  const start = writer.start();
  const events = texts.map((text) => Buffer.from(writer.write({ type: "text", text })));
  return { start, events, end: writer.end({ stop: "end", usage, reasoningTokens: 0 }) };
}

const words = Array.from({ length: EVENTS }, (_, n) => ` ${WORDS[n % WORDS.length]}`);
const replies = Object.fromEntries(["messages", "chat", "responses"].map((name) => [name, replyIn(name, words)]));
const stepping = new Set();
let floodedBytes = 0;

const PACES = {
  burst(response, { events, end }) {
    for (const event of events) response.write(event);
    response.end(end);
  },
  /** Each message from the parent releases one event. */
  step(response, { events, end }) {
    const left = [...events];
    const next = () => (left.length > 0 ? response.write(left.shift()) : stepping.delete(next) && response.end(end));
    stepping.add(next);
  },
  async flood(response, { end }) {
    const [first, event] = replyIn("messages", ["", "word ".repeat(800)]).events;
    response.write(first);
    for (floodedBytes = 0; floodedBytes < FLOOD_BYTES; floodedBytes += event.length) {
      if (!response.write(event)) await once(response, "drain");
    }
    response.end(end);
  },
};

const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
  const [, pace, protocol] = request.url.split("/");
  request.resume().on("end", () => {
    response.writeHead(200, { "content-type": "text/event-stream" }).write(replies[protocol].start);
    PACES[pace](response, replies[protocol]);
  });
}).listen(0, "127.0.0.1", () => process.send({ port: server.address().port, events: EVENTS }));

process.on("message", (message) => {
  if (message === "step") for (const next of stepping) next();
  else process.send({ floodedBytes });
});
process.on("disconnect", () => process.exit());
