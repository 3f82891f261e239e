import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { setupSchema } from "../../../src/config/setup-and-registries.js";
import { parseHostRule } from "../../../src/contract/internal/host-rules.js";
import { isHostAllowed, parseConnectTarget } from "../../../src/gateway/proxy/destination.js";
import { matchesNoProxy } from "../../../src/gateway/proxy/outbound-connections.js";
import { MAX_PROXY_CONNECTIONS } from "../../../src/gateway/proxy/proxy-server.js";
import { setUp, until } from "./harness.js";

const run = "0123456789ab";

/** Echoes each request. `/hang` never ends its reply, and `/cut` drops it. */
async function startSite() {
  const site = { seen: [], open: 0 };
  const server = createServer(async (req, res) => {
    site.seen.push({ url: req.url, ...req.headers });
    if (req.url === "/hang") res.write("begun");
    else if (req.url === "/cut") res.write("begun", () => res.destroy());
    else res.end(`${req.method} ${req.url} ${await text(req)}`);
  });
  server.on("connect", (req, socket) => {
    site.seen.push({ url: req.url, ...req.headers });
    socket.end("HTTP/1.1 200 OK\r\n\r\nthrough");
  });
  server.on("connection", (socket) => {
    site.open++;
    socket.on("close", () => site.open--);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(site, { host: `127.0.0.1:${server.address().port}` });
}

async function startProxy(...moreHosts) {
  const [site, other, gateway] = await Promise.all([startSite(), startSite(), setUp()]);
  gateway.config.setup.allow_hosts = [site.host, ...moreHosts];
  await gateway.restart();
  await gateway.api("open_proxy", { run });
  const socketPath = gateway.layout.modelSocket(run);
  const begin = async (path, { body, ...options } = {}) =>
    (await once(request({ socketPath, path, agent: false, ...options }).end(body), "response"))[0];
  const send = (bytes) => {
    const socket = connect(socketPath).on("error", () => {});
    socket.write(bytes);
    return socket;
  };
  const tunnel = (host, path = "/") =>
    send(`CONNECT ${host} HTTP/1.1\r\nhost: x\r\n\r\nGET ${path} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n`);
  return { ...gateway, site, other, socketPath, begin, send, tunnel };
}

test.each([
  ["a.example", "a.example:443", true],
  ["a.example", "A.Example.:80", true],
  ["a.example", "a.example:22", false],
  ["a.example", "b.a.example:443", false],
  ["a.example:8080", "a.example:443", false],
  ["*.example", "b.a.example:443", true],
  ["*.a.example", "a.example:443", false],
  ["*.a.example", "aa.example:443", false],
  ["[::1]:81", "[0:0::1]:81", true],
])("the rule %s lets %s through: %s", (rule, target, expected) => {
  expect(isHostAllowed([parseHostRule(rule)], parseConnectTarget(target))).toBe(expected);
});

test("the config refuses what is not a host, and logins", () => {
  for (const host of ["*", "https://a.example", "a.example/x", "a.example:0", "a.*.example", "u@a.example", "*.1"]) {
    expect(setupSchema.safeParse({ allow_hosts: [host] }).success, host).toBe(false);
  }
  for (const env of [{ NPM_TOKEN: "x" }, { PIP_INDEX_URL: "https://u:p@a.example" }, { https_proxy: "x" }]) {
    expect(setupSchema.safeParse({ env }).success).toBe(false);
  }
});

test("NO_PROXY covers domains, ports and ranges", () => {
  const exempt = (host) => matchesNoProxy("a.example, .b.example,c.example:81,192.0.2.0/24", parseConnectTarget(host));
  expect(["x.a.example:1", "b.example:1", "c.example:81", "192.0.2.9:1"].filter((host) => !exempt(host))).toEqual([]);
  expect(["xa.example:1", "c.example:82", "198.51.100.1:1"].filter(exempt)).toEqual([]);
  expect(matchesNoProxy("", parseConnectTarget("a.example:1"))).toBe(false);
});

test("a listed host is reached both ways, and a Host header redirects nothing", async () => {
  const { site, other, begin, tunnel } = await startProxy();
  const options = { method: "POST", body: "data", headers: { host: other.host, "proxy-authorization": "x" } };
  expect(await text(await begin(`http://${site.host}/@a%2fb?c=1`, options))).toBe("POST /@a%2fb?c=1 data");
  expect(site.seen[0].host).toBe(site.host);
  expect(site.seen[0]).not.toHaveProperty("proxy-authorization");
  expect(await text(tunnel(site.host, "/in"))).toMatch(/^HTTP\/1.1 200 .*GET \/in $/s);
  expect((await begin("/", { headers: { host: site.host } })).statusCode).toBe(400);
  expect((await begin(`http://${other.host}/`, { headers: { host: site.host } })).statusCode).toBe(403);
  expect(other.seen).toEqual([]);
});

test("refused hosts are named and bounded, across a restart and a repeated close", async () => {
  const { site, other, api, tunnel, restart, layout } = await startProxy();
  expect(await text(tunnel(other.host))).toMatch(/^HTTP\/1.1 403 .*setup.allow_hosts/s);
  expect(await text(tunnel("not,a,host:443"))).toMatch(/^HTTP\/1.1 400 /);
  await restart();
  expect(await text(tunnel(site.host))).toContain("GET /");
  await api("open_proxy", { run });
  for (let n = 0; n < 20; n++) await text(tunnel(`h${n}.invalid:443`));
  const { refused_hosts } = await api("close_proxy", { run });
  expect([refused_hosts.length, ...refused_hosts.slice(0, 2)]).toEqual([16, other.host, "h0.invalid"]);
  await restart();
  expect(await api("close_proxy", { run })).toEqual({ refused_hosts, registry_problems: [] });
  expect([existsSync(layout.socketDir(run)), other.open]).toEqual([false, 0]);
});

test("either side leaving ends the other, and so does closing the proxy", async () => {
  const { site, api, begin, send, tunnel } = await startProxy();
  await expect(text(await begin(`http://${site.host}/cut`))).rejects.toThrow("aborted");
  const get = `GET http://${site.host}/hang HTTP/1.1\r\nhost: x\r\n\r\n`;
  const clients = [send(get + get), tunnel(site.host, "/hang")];
  await until(() => expect([site.seen.length, site.open]).toEqual([4, 3]));
  for (const client of clients) client.destroy();
  await until(() => expect(site.open).toBe(0));
  send(get);
  tunnel(site.host, "/hang");
  await until(() => expect(site.open).toBe(2));
  await api("close_proxy", { run });
  await until(() => expect(site.open).toBe(0));
});

test("connections are bounded", async () => {
  const { site, tunnel } = await startProxy();
  for (let n = 0; n < MAX_PROXY_CONNECTIONS; n++) await once(tunnel(site.host, "/hang"), "data");
  await new Promise((resolve) => tunnel(site.host).resume().on("close", resolve));
  await until(() => expect(site.open).toBe(MAX_PROXY_CONNECTIONS));
});

test("it goes through the host's own proxy, with its login", async () => {
  const { other, begin, tunnel } = await startProxy("packages.invalid");
  onTestFinished(() => vi.unstubAllEnvs());
  for (const name of ["http_proxy", "https_proxy"]) vi.stubEnv(name, `http://me:p%40ss@${other.host}`);
  vi.stubEnv("no_proxy", "elsewhere.invalid");
  expect(await text(await begin("http://packages.invalid/a?b"))).toBe("GET http://packages.invalid/a?b ");
  expect(await text(tunnel("packages.invalid:443"))).toMatch(/^HTTP\/1.1 200 .*through$/s);
  const login = { "proxy-authorization": `Basic ${btoa("me:p@ss")}` };
  expect(other.seen).toMatchObject([login, { url: "packages.invalid:443", ...login }]);
});

test("an agent's socket is never a proxy", async () => {
  const { api, open, site, begin } = await startProxy();
  const agent = await open({ run });
  expect((await begin(`http://${site.host}/`)).statusCode).toBe(404);
  await expect(api("open_proxy", { run })).rejects.toMatchObject({ code: "wrong_state" });
  await api("close_proxy", { run });
  expect(existsSync(agent.socketPath.replace(agent.ref.run, run))).toBe(true);
});

test("a proxy that nobody closes ends once no set-up could still be using it", async () => {
  const { api, socketPath } = await startProxy();
  expect(await api("list_proxies", {})).toEqual({ runs: [run] });
  const later = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 3_600_000);
  onTestFinished(() => later.mockRestore());
  expect([await api("list_proxies", {}), existsSync(socketPath)]).toEqual([{ runs: [] }, false]);
});
