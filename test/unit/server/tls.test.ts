import { createPrivateKey, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { connect as connectPlain } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "node:tls";
import Fastify from "fastify";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkHttpListener } from "../../../src/cli/doctor/http-listener-checks.js";
import { resolveInstallPaths } from "../../../src/cli/service-install/install-paths.js";
import { supervisorLockPath, writePidFile } from "../../../src/cli/up/pid-file.js";
import { dataDirLayout } from "../../../src/config/data-dir-layout.js";
import { readListenerCertificate } from "../../../src/config/listener-certificate.js";
import { parseConfig } from "../../../src/config/load.js";
import { planReload } from "../../../src/config/plan-reload.js";
import { ApiTokens } from "../../../src/server/access/tokens.js";
import { AuthGuard } from "../../../src/server/api/auth-guard.js";
import { listenOnTcp } from "../../../src/server/api/tcp-listener.js";
import { createLogger } from "../../../src/service/logging.js";
import { testFolder } from "../../support/api-double.js";
import { makeAuthority, makeCertificate } from "../../support/certificates.js";
import { freePort, rawRequest } from "../../support/http.js";
import { runCliInProcess } from "../../support/in-process-cli.js";
import { SAVED_AS } from "../../support/saved-as.js";
import { startListeningStack, writePair } from "../../support/tls-listener.js";

const root = await makeAuthority();
const pair = await makeCertificate(root);

const BASE = { repos_root: ["/srv"], models: { m: { backend: "script", script: "t.yaml" } } };

function configWith(http, data_dir = "/var/lib/agentbox") {
  const written = { ...BASE, data_dir, http };
  return parseConfig(JSON.stringify(written), "/etc/agentbox/agentbox.yaml", {});
}

/** The real listener and guard, with one route that counts a body's bytes. */
async function listen(tls, limits = undefined) {
  const [port, lines] = [await freePort(), []];
  const config = configWith({ listen: port, tls }, testFolder());
  const log = createLogger("server", { write: (line) => lines.push(line) });
  const context = { config, layout: dataDirLayout(config.data_dir), log };
  const [app, guard] = [Fastify(), new AuthGuard(context)];
  app.addHook("onRequest", async (incoming, reply) => guard.check(incoming, reply));
  app.addContentTypeParser("*", (_request, _body, done) => done(null));
  app.post("/count", async ({ raw }) => (await text(raw)).length);
  const listener = await listenOnTcp(app, guard, context, limits);
  onTestFinished(() => app.close());
  return { port, lines, listener, token: new ApiTokens(context.layout).create({ admin: true }).token };
}

async function connectTrusted(port) {
  const socket = connect({ host: "127.0.0.1", port, ca: root.cert });
  await once(socket, "secureConnect");
  return socket.on("error", () => {});
}

async function servedCertificate(port) {
  const socket = await connectTrusted(port);
  const served = socket.getPeerX509Certificate().toString();
  socket.destroy();
  return served;
}

test.each(Object.keys(SAVED_AS))("a pair that was saved as %s is read like a clean one", (name) => {
  const saved = (pem) => SAVED_AS[name](`Bag Attributes\n${pem.replaceAll("\n", " \n  ")}`.trimEnd());
  const files = writePair({ cert: saved(pair.cert), key: saved(pair.key) });
  expect(readListenerCertificate(files).pem).toEqual({ cert: pair.cert, key: pair.key });
});

test("a chain is served whole, also from one file with the key, with the host's own certificate last", async () => {
  const intermediate = await makeAuthority(root);
  const own = await makeCertificate(intermediate);
  const key = createPrivateKey(own.key).export({ type: "sec1", format: "pem" });
  const { cert } = writePair({ cert: intermediate.cert + key + own.cert, key: "" });
  expect(await servedCertificate((await listen({ cert, key: cert })).port)).toBe(own.cert);
});

const locked = (type) =>
  createPrivateKey(pair.key).export({ type, format: "pem", cipher: "aes-256-cbc", passphrase: "secret" });

test.each([
  ["another's key", { key: root.key }, /key\.pem\) is not the key of the certificate in .*cert\.pem/],
  ["swapped files", { cert: pair.key, key: pair.cert }, /http\.tls\.cert .* holds no certificate/],
  ["an empty key", { key: "" }, /http\.tls\.key .* holds no whole private key/],
  ["a cut chain", { cert: pair.cert + root.cert.slice(0, 200) }, /damaged or cut short/],
  ["a damaged key", { key: pair.key.replace(/\n.{8}/, "\n") }, /key that is damaged/],
  ["a passphrase", { key: locked("pkcs8") }, /has a passphrase/],
  ["a passphrase in the older form", { key: locked("sec1") }, /has a passphrase/],
  ["DER", { cert: new X509Certificate(pair.cert).raw }, /convert it to PEM/],
])("a pair with %s is refused with the cause", (_, change, message) => {
  expect(() => readListenerCertificate(writePair({ ...pair, ...change }))).toThrow(message);
});

test("the server does not start without its files", async () => {
  const files = writePair(pair);
  await expect(listen({ ...files, cert: testFolder() })).rejects.toThrow(/http\.tls\.cert .* it is a folder/);
  rmSync(files.key);
  await expect(listen(files)).rejects.toThrow(/http\.tls\.key .* it does not exist/);
});

test("a reload takes new contents, and keeps the old pair if the new one is bad", async () => {
  const dir = testFolder();
  const { port, lines, listener } = await listen(writePair(pair, dir));
  const renewed = await makeCertificate(root);
  writePair(renewed, dir);
  listener.reloadCertificate();
  expect(await servedCertificate(port)).toBe(renewed.cert);
  for (const [bad, reason] of [
    [{ cert: pair.cert, key: renewed.key }, "is not the key of"],
    [await makeCertificate(root, { toDays: -1 }), "expired on"],
  ]) {
    writePair(bad, dir);
    listener.reloadCertificate();
    expect(lines.at(-1)).toMatch(new RegExp(`the previous one stays in force.*${reason}`));
    expect(await servedCertificate(port)).toBe(renewed.cert);
  }
});

test("`agentbox reload` says why a new pair is not taken, and still reloads the rest", async () => {
  const [dir, dataDir] = [testFolder(), testFolder()];
  const written = { ...BASE, data_dir: dataDir, http: { listen: 1, tls: writePair(pair, dir) } };
  writeFileSync(join(dir, "a.yaml"), JSON.stringify(written));
  // This process stands for the supervisor.
  mkdirSync(dataDirLayout(dataDir).controlDir);
  const lock = openSync(supervisorLockPath(dataDir), "w");
  writePidFile(dataDir, { up: process.pid });
  const kill = vi.spyOn(process, "kill").mockReturnValue(true);
  onTestFinished(() => {
    kill.mockRestore();
    closeSync(lock);
  });
  const reload = () => runCliInProcess(["reload", "--config", join(dir, "a.yaml")]);
  expect((await reload()).code).toBe(0);
  writePair({ ...pair, key: root.key }, dir);
  expect(await reload()).toMatchObject({
    code: 65,
    stderr: expect.stringMatching(/is not the key.*keeps the certificate/),
  });
  expect(kill.mock.calls).toEqual(Array(2).fill([process.pid, "SIGHUP"]));
});

test("new paths apply at a reload, but turning TLS on or off needs a restart", () => {
  const [plain, a, b] = [undefined, "a.pem", "b.pem"].map((file) =>
    configWith({ listen: 8787, tls: file && { cert: file, key: file } }),
  );
  expect(planReload(a, b)).toMatchObject({
    needsRestart: [],
    config: { http: { tls: { key: "/etc/agentbox/b.pem" } } },
  });
  expect(planReload(a, plain)).toMatchObject({ needsRestart: ["http.tls"], config: { http: a.http } });
  expect(planReload(plain, a)).toMatchObject({ needsRestart: ["http.tls"], config: { http: { tls: undefined } } });
});

test("the certificate's names are allowed as hosts, and only their https pages as origins", async () => {
  await using stack = await startListeningStack({ certificate: { names: ["localhost", "*.gpu.test", "192.0.2.1"] } });
  const agent = new Agent({ ca: stack.authority.cert, servername: "localhost" });
  const status = async (headers) => {
    const all = { authorization: `Bearer ${stack.token}`, ...headers };
    const target = { host: "127.0.0.1", port: stack.port, method: "POST", path: "/v1/list_delegations" };
    const [response] = await once(request({ ...target, agent, headers: all }).end(), "response");
    return response.resume().statusCode;
  };
  expect(await status({ host: "a.gpu.test:1", origin: "https://a.gpu.test:1" })).toBe(200);
  expect(await status({ host: "192.0.2.1" })).toBe(200);
  expect(await status({ host: "a.gpu.test", origin: "http://a.gpu.test" })).toBe(403);
  expect(await status({ host: "other.test" })).toBe(403);
  expect(await status({ host: "[::ffff]" })).toBe(403);
  expect(await status({ host: "[:::]" })).toBe(403);
});

test("a body with a token may take long, but no other request may, and none may stop", async () => {
  const { port, token } = await listen(writePair(pair), { anonymousMs: 1500, stalledMs: 1500 });
  const closed = (socket) => new Promise((resolve) => socket.resume().on("close", resolve));
  const start = async (authorization, bytes) => {
    const socket = await connectTrusted(port);
    const headers = `Host: localhost\r\nAuthorization: ${authorization}\r\nContent-Type: a/b\r\nContent-Length: ${bytes}`;
    socket.write(`POST /count HTTP/1.1\r\n${headers}\r\n\r\n`);
    return socket;
  };
  const trickle = async (socket, bytes) => {
    for (let sent = 0; sent < bytes && !socket.destroyed; sent++) await delay(50).then(() => socket.write("x"));
  };
  const upload = async () => {
    const socket = await start(`Bearer ${token}`, 70);
    const [[answer]] = await Promise.all([once(socket, "data"), trickle(socket, 70)]);
    return `${answer}`;
  };
  const [answer] = await Promise.all([
    upload(),
    start(`Bearer ${token}`, 70).then(closed),
    start("Bearer wrong", 1e6).then((socket) => Promise.all([closed(socket), trickle(socket, 1e6)])),
    connectTrusted(port).then(closed),
    closed(connectPlain(port, "127.0.0.1")),
  ]);
  expect(answer).toMatch(/^HTTP\/1.1 200 .*\r\n70$/s);
});

test("an expired token is refused on every route, with the reason", async () => {
  await using stack = await startListeningStack({ certificate: false });
  const { token } = stack.tokens.create({ admin: true, expires_at: "2999-01-01T12:00:00.000Z" });
  const call = (path, method) =>
    rawRequest({ host: "127.0.0.1", port: stack.port }, path, {
      method,
      headers: { authorization: `Bearer ${token}` },
    });
  expect((await call("/v1/list_delegations", "POST")).status).toBe(200);
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.parse("2999-01-01T12:00:00Z"));
  onTestFinished(() => clock.mockRestore());
  for (const route of ["POST /v1/list_delegations", "POST /mcp", "GET /metrics", "GET /v1/openapi.json"]) {
    expect(await call(...route.split(" ").reverse())).toMatchObject({
      status: 401,
      body: { code: "unauthorized", error: "The token expired on 2999-01-01 12:00 UTC; ask an admin for a new one." },
    });
  }
  clock.mockRestore();
});

test("doctor warns of an open listener without TLS, and of a certificate that ends soon", async () => {
  const check = (http) =>
    checkHttpListener(configWith(http).http).map(({ status, message }) => `${status}: ${message}`);
  const withDays = async (days) => check({ listen: 1, tls: writePair(await makeCertificate(root, days)) })[0];
  expect([{}, { listen: 1 }, { listen: "[::1]:1" }, { listen: "localhost:1" }].flatMap(check)).toEqual([]);
  expect(check({ listen: "0.0.0.0:1" })[0]).toMatch(/^warning: .* without TLS/);
  expect(check({ tls: writePair(pair) })[0]).toMatch(/^warning: http.tls has no effect/);
  expect(check({ listen: 1, tls: writePair({ ...pair, key: root.key }) })[0]).toMatch(/^failed: .* is not the key/);
  expect(await withDays({ toDays: 15 })).toMatch(/^ok: /);
  expect(await withDays({ fromDays: -1, toDays: 5 })).toMatch(/^ok: /);
  expect(await withDays({ toDays: 13 })).toMatch(/^warning: .* expires on/);
  expect(await withDays({ fromDays: 1 })).toMatch(/^warning: .* not valid before/);
  expect(await withDays({ toDays: -1 })).toMatch(/^failed: .* expired on/);
});

test("a service shows the certificate's folders to the server alone, also those that its links lead to", () => {
  const [live, archive] = ["live", "archive"].map((name) => join(testFolder(), name));
  for (const dir of [live, archive]) mkdirSync(dir);
  writeFileSync(join(archive, "1.pem"), "");
  symlinkSync(join(archive, "1.pem"), join(live, "both.pem"));
  const plan = (file) => resolveInstallPaths(configWith({ tls: { cert: file, key: file } }), "/etc/secrets", {}).reads;
  expect(plan(join(live, "both.pem"))).toEqual({ launcher: ["/srv"], gateway: [], server: [live, archive] });
  expect(() => plan("/etc/secrets/both.pem")).toThrow(/only the gateway sees/);
});
