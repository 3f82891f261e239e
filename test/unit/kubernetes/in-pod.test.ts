import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { dataDirLayout } from "../../../src/config/data-dir-layout.js";
import { relayGreeting } from "../../../src/contract/internal/relay-protocol.js";
import { RelayListener } from "../../../src/gateway/relay-listener.js";
import { followOutput } from "../../../src/helper/pod/follow-output.js";
import { startRelay } from "../../../src/helper/pod/gateway-relay.js";
import { linkSetupFiles, unlinkUnchangedSetupFiles } from "../../../src/helper/pod/link-setup-files.js";
import { verifyNetworkIsolation } from "../../../src/helper/pod/verify-network-isolation.js";
import { freePorts } from "../../support/cluster-config.js";

let dir;
beforeEach(() => {
  dir = fs.mkdtempSync(join(tmpdir(), "abx-pod-"));
});
afterEach(() => {
  vi.unstubAllEnvs();
  fs.rmSync(dir, { recursive: true });
});

function write(files) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(dir, path)), { recursive: true });
    fs.writeFileSync(join(dir, path), content);
    fs.utimesSync(join(dir, path), 1000, 1000);
  }
}

async function listen(address, serve = (socket) => socket.destroy()) {
  const server = createServer({ allowHalfOpen: true }, serve).listen(address);
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return server;
}

test("a set-up's files lie under the checkout, and only those that the run changed stay for the collection", () => {
  const [setup, workspace] = [join(dir, "setup"), join(dir, "work")];
  write({ "work/src/a.c": "source", "work/both": "checkout", "work/file": "checkout", "outside/kept": "" });
  write({ "setup/src/a.o": "built", "setup/both": "set-up", "setup/file/inner": "", "setup/link/planted": "" });
  write({ "setup/deps/x/.git/HEAD": "", "setup/deps/edited": "old", "setup/moved/kept": "", "setup/empty/made": "" });
  fs.mkdirSync(join(workspace, "empty"));
  fs.symlinkSync(join(dir, "outside"), join(workspace, "link"));

  const sharedFolders = new Set(linkSetupFiles(setup, workspace));
  const read = (path) => fs.readFileSync(join(workspace, path), "utf8");
  expect(["src/a.o", "both", "file", "deps/edited"].map(read)).toEqual(["built", "checkout", "checkout", "old"]);

  fs.appendFileSync(join(workspace, "deps/edited"), " and new");
  fs.rmSync(join(dir, "outside/kept"));
  fs.renameSync(join(workspace, "moved/kept"), join(dir, "outside/kept"));
  fs.rmdirSync(join(workspace, "moved"));
  fs.symlinkSync(join(dir, "outside"), join(workspace, "moved"));
  const list = () => fs.readdirSync(workspace, { recursive: true }).filter((path) => !/^(link|moved)\//.test(path));
  for (let times = 0; times < 2; times++) {
    unlinkUnchangedSetupFiles({ setup, workspace, sharedFolders, linkedAtMs: 2_000_000 });
    expect(list().sort()).toEqual(["both", "deps", "deps/edited", "empty", "file", "link", "moved", "src", "src/a.c"]);
  }
  expect(fs.readdirSync(join(dir, "outside"))).toEqual(["kept"]);
});

test("the relay holds a request until the gateway is back, and drops one whose client has left", async () => {
  const [run, layout, ports] = ["0123456789ab", dataDirLayout(dir), await freePorts()];
  const [greetingFile, path] = [join(dir, "greeting"), join(dir, "relay.sock")];
  write({
    greeting: relayGreeting(run, "secret"),
    [`runs/${run}/relay-token.sha256`]: createHash("sha256").update("secret").digest("hex"),
    [`sockets/${run}/other`]: "",
  });
  const requests = [];
  await listen(layout.modelSocket(run), (socket) =>
    socket.on("data", (data) => requests.push(`${data}`) && socket.end(`answer to ${data}`)),
  );
  const gateway = { host: "127.0.0.1", port: ports.gateway_port };
  onTestFinished(await startRelay({ gateway, listen: [{ path }], greetingFile, listeningFile: join(dir, "up") }));

  const [patient, gone] = [connect(path), connect(path)];
  patient.write("one");
  await once(gone.end("two").resume(), "close");
  const listener = new RelayListener([layout], console);
  await listener.listen(ports, "127.0.0.1");
  onTestFinished(() => listener.close());
  expect([await text(patient), requests]).toEqual(["answer to one", ["one"]]);
});

test("the relay sends nothing for a client whose connection broke while the gateway was greeted", async () => {
  const [ports, greetingFile] = [await freePorts(), join(dir, "greeting")];
  write({ greeting: "hello" });
  const [gateway, own] = [ports.gateway_port, ports.probe_port].map((port) => ({ host: "127.0.0.1", port }));
  const greeted = new Promise((resolve) => listen(gateway, (socket) => socket.once("data", () => resolve(socket))));
  onTestFinished(await startRelay({ gateway, listen: [own], greetingFile, listeningFile: join(dir, "up") }));
  const client = connect(own);
  client.write("a request");
  const socket = await greeted;
  await once(client.resetAndDestroy(), "close");
  await sleep(20);
  socket.write("+");
  expect(await text(socket)).toBe("");
});

test.each([
  [["gateway"], undefined],
  [[], /cannot reach the gateway/],
  [["gateway", "forbidden"], /can reach the control pod's other ports/],
  [["gateway", "api"], /can reach the API server/],
])("the probe of a pod that reaches %j", async (open, problem) => {
  const [first, second] = [await freePorts(), await freePorts()];
  const ports = { gateway: first.gateway_port, forbidden: first.probe_port, api: second.probe_port };
  for (const name of open) await listen({ host: "127.0.0.1", port: ports[name] });
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  vi.stubEnv("KUBERNETES_SERVICE_PORT", `${ports.api}`);
  const probing = verifyNetworkIsolation({
    host: "127.0.0.1",
    gatewayPort: ports.gateway,
    forbiddenPort: ports.forbidden,
    timeoutMs: 0,
  });
  if (!problem) return expect(await probing).toEqual({});
  await expect(probing).rejects.toMatchObject({
    code: "containment_unavailable",
    message: expect.stringMatching(problem),
  });
});

test("output is followed from its offset up to its limit, and the status comes after all of it", async () => {
  write({ out: "seen new", long: "0123456789", status: "\n" });
  const files = [
    { path: join(dir, "out"), offset: 5, maxBytes: 100 },
    { path: join(dir, "long"), offset: 0, maxBytes: 4 },
  ];
  const [input, output] = [new PassThrough(), new PassThrough()];
  const following = followOutput(
    { files, statusFiles: [join(dir, "status")], measure: { runDir: dir } },
    input,
    output,
  );
  await once(output, "readable");
  fs.appendFileSync(join(dir, "out"), " last");
  write({ status: "exit 0\n" });
  input.end();
  await following;
  const events = (await text(output.end())).trim().split("\n").map(JSON.parse);
  const received = (index) => events.flatMap(({ file, data }) => (file === index ? atob(data) : [])).join("");
  expect([received(0), received(1), events.at(-1)]).toEqual([
    "new last",
    "0123",
    { statuses: ["exit 0\n"], full: false },
  ]);
});
