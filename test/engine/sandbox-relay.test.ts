import { once } from "node:events";
import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startLauncher } from "../support/launcher.js";
import { until } from "../support/stack.js";

let launcher;
beforeAll(async () => {
  launcher = await startLauncher();
});
afterAll(() => launcher.close());

async function serve(run, handler) {
  const server = createServer(handler).listen(launcher.layout.modelSocket(run));
  await once(server, "listening");
  chmodSync(launcher.layout.modelSocket(run), 0o666);
  onTestFinished(() => void server.close().closeAllConnections());
  return server;
}

test("a request waits for a socket that reappears, and one that was abandoned is never sent", async () => {
  const run = await launcher.prepare(`
    curl -sS $AGENTBOX_BASE_URL/first
    until [ -e /.agentbox/gateway/away ]; do sleep 0.02; done
    curl -s --max-time 0.3 $AGENTBOX_BASE_URL/abandoned
    curl -sSv $AGENTBOX_BASE_URL/second`);
  const paths = [];
  const answer = (request, response) => {
    paths.push(request.url);
    response.end(`${request.url}\n`);
  };
  const first = await serve(run, answer);
  await launcher.startAgent(run);
  await launcher.untilPrinted(run, "/first");
  await once(first.close(), "close");
  expect(existsSync(launcher.layout.modelSocket(run))).toBe(false);
  writeFileSync(join(launcher.layout.socketDir(run), "away"), "");
  await until(() => launcher.read(run, "stderr").includes("GET /second"));
  await serve(run, answer);

  expect(await launcher.outcome(run)).toMatchObject({ exit_code: 0, stdout: "/first\n/second\n" });
  expect(paths).toEqual(["/first", "/second"]);
});

test("large bodies cross intact both ways, on more connections than the relay holds at once", async () => {
  const run = await launcher.prepare(`node -e '
    const echoes = async (bytes) => {
      const body = require("crypto").randomBytes(bytes);
      const request = http.request(process.env.AGENTBOX_BASE_URL, { method: "POST", agent: false }).end(body);
      const [response] = await events.once(request, "response");
      return Buffer.concat(await response.toArray()).equals(body);
    };
    const sizes = [20e6, ...Array(300).fill(50e3)];
    Promise.all(sizes.map(echoes)).then((same) => console.log(same.filter(Boolean).length));
  '`);
  await serve(run, (request, response) => request.pipe(response));
  await launcher.startAgent(run);
  expect(await launcher.outcome(run)).toMatchObject({ stdout: "301\n", stderr: "" });
});

test("a side that hangs up in mid-stream is seen by the other", async () => {
  const run = await launcher.prepare(`
    curl -sN $AGENTBOX_BASE_URL/cut; echo "curl $?"
    curl -sN $AGENTBOX_BASE_URL/endless &
    until [ -e /.agentbox/gateway/leave ]; do sleep 0.02; done
    kill $!; sleep 1000`);
  let left = false;
  await serve(run, (request, response) => {
    if (request.url === "/cut") return response.write("part\n", () => response.destroy());
    response.on("close", () => {
      left = true;
    });
    response.write("streaming\n");
  });
  await launcher.startAgent(run);
  await launcher.untilPrinted(run, "streaming");
  expect(launcher.read(run)).toBe("part\ncurl 18\nstreaming\n");
  expect(left).toBe(false);
  writeFileSync(join(launcher.layout.socketDir(run), "leave"), "");
  await until(() => left);
});

test("Claude Code reaches the socket with its guide, and a later run resumes its transcript", async () => {
  const bodies = [];
  const refuse = async (request, response) => {
    const body = await text(request);
    if (request.method === "POST") bodies.push(body);
    response.writeHead(402, { "x-should-retry": "false" });
    response.end(JSON.stringify({ type: "error", error: { type: "billing_error", message: "No model here." } }));
  };
  const first = await launcher.prepare("The first prompt.");
  const second = await launcher.prepare("The second prompt.");
  for (const run of [first, second]) {
    await serve(run, refuse);
    await launcher.startAgent(run, { agent: "claude", first_run: first, resume: run === second });
    expect(await launcher.outcome(run)).toMatchObject({
      ended: "exit",
      stdout: expect.stringContaining("No model here."),
    });
  }
  expect(bodies[0]).toContain("How to work here");
  expect(bodies.at(-1)).toMatch(/The first prompt.*The second prompt/s);
});
