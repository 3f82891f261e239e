import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { makeProxyCertificates } from "../../../src/gateway/proxy/certificates.js";
import { connectToDestination } from "../../../src/gateway/proxy/outbound-connections.js";
import { caFileProblems } from "../../../src/service/ca-certificates.js";
import { testFolder } from "../../support/api-double.js";
import { runCliInProcess } from "../../support/in-process-cli.js";
import { ask, setUp } from "./harness.js";

const ours = await makeProxyCertificates(["127.0.0.1", "model.invalid"]);
const other = await makeProxyCertificates(["other.invalid"]);

beforeEach(() => {
  for (const name of ["http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "node_extra_ca_certs"]) {
    for (const form of [name, name.toUpperCase()]) vi.stubEnv(form, undefined);
  }
});
afterEach(() => vi.unstubAllEnvs());

function saved(content) {
  const file = join(testFolder(), "ca.pem");
  writeFileSync(file, content);
  return file;
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

function pipeTo(port, socket) {
  const onward = connect(port, "127.0.0.1").on("error", () => {});
  socket
    .on("error", () => {})
    .pipe(onward)
    .pipe(socket);
}

/** It tunnels to `port` whatever the host, so no name is ever resolved. */
async function useProxy(scheme, port) {
  const proxy = (scheme === "https" ? createSecureServer(ours) : createServer()).on("connect", (_request, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeTo(port, socket);
  });
  vi.stubEnv("HTTPS_PROXY", `${scheme}://localhost:${await listen(proxy)}`);
}

/** A gateway whose model `secure` is the test upstream behind TLS, reached directly or through a proxy. */
async function secureGateway(proxyScheme?) {
  let plainPort;
  const port = await listen(tls.createServer(ours, (socket) => pipeTo(plainPort, socket)));
  if (proxyScheme) await useProxy(proxyScheme, port);
  const endpoint = proxyScheme ? "https://model.invalid" : `https://127.0.0.1:${port}`;
  const gateway = await setUp({ models: (_upstream, remote) => ({ secure: { ...remote, endpoint } }) });
  plainPort = Number(new URL(gateway.upstream.url).port);
  const status = async (model = "secure") => (await (await gateway.open({ model })).post(ask())).status;
  return { ...gateway, status, check: () => gateway.api("check_model", { model: "secure" }) };
}

test.for([undefined, "http", "https"])("SSL_CERT_FILE is trusted for a model (proxy: %s)", async (scheme) => {
  vi.stubEnv("SSL_CERT_FILE", saved(`# Ours\n${other.authority}${ours.authority}`.replaceAll("\n", "\r\n")));
  const { status, upstream } = await secureGateway(scheme);
  expect([await status(), upstream.requests.length]).toEqual([200, 1]);
});

test("NODE_EXTRA_CA_CERTS and the built-in roots are trusted beside it", async () => {
  vi.stubEnv("SSL_CERT_FILE", saved(other.authority));
  vi.stubEnv("NODE_EXTRA_CA_CERTS", saved(ours.authority));
  using created = vi.spyOn(tls, "createSecureContext");
  expect(await (await secureGateway()).status()).toBe(200);
  // No test server can have a certificate from a built-in root.
  expect(created).toHaveBeenCalledWith({ ca: expect.arrayContaining([...tls.rootCertificates]) });
});

test.for([undefined, "http"])(
  "an untrusted certificate fails at once, and says what to set (proxy: %s)",
  async (scheme) => {
    const { check, open, upstream } = await secureGateway(scheme);
    await expect(check()).rejects.toThrow("not trusted, so set SSL_CERT_FILE to a PEM file");
    const run = await open({ model: "secure" });
    expect((await run.post(ask())).json.error.message).toContain("set SSL_CERT_FILE");
    expect(upstream.requests).toEqual([]);
  },
);

test("a file that lacks the authority is named in the error", async () => {
  const file = saved(other.authority);
  vi.stubEnv("SSL_CERT_FILE", file);
  await expect((await secureGateway()).check()).rejects.toThrow(`add its authority to ${file}`);
});

test("a missing file is named in the log and the error, and other models still work", async () => {
  const file = join(testFolder(), "gone.pem");
  vi.stubEnv("SSL_CERT_FILE", file);
  const { check, status, logged } = await secureGateway();
  const problem = `Cannot read ${file}: it does not exist.`;
  await expect(check()).rejects.toThrow(problem);
  expect([await status("remote"), logged.join()]).toEqual([200, expect.stringContaining(problem)]);
});

test("set-up reaches a proxy that speaks TLS", async () => {
  await useProxy("https", await listen(createServer().on("connection", (socket) => socket.end("Hello"))));
  const reach = () => connectToDestination({ host: "packages.invalid", port: 443 }, new AbortController().signal);
  await expect(reach()).rejects.toMatchObject({ code: "UNABLE_TO_VERIFY_LEAF_SIGNATURE" });
  vi.stubEnv("SSL_CERT_FILE", saved(ours.authority));
  expect(await text(await reach())).toBe("Hello");
});

test("a file that cannot be used is named, with the reason", async () => {
  const problems = (SSL_CERT_FILE) => caFileProblems({ SSL_CERT_FILE });
  const folder = testFolder();
  expect([problems(""), problems(saved(ours.authority))]).toEqual([[], []]);
  expect(problems(folder)).toEqual([`SSL_CERT_FILE is not used. Cannot read ${folder}: it is a folder.`]);
  for (const file of ["", ours.key, ours.authority.replace(/\n.*\n/, "\n")].map(saved)) {
    expect(problems(file)).toEqual([`SSL_CERT_FILE is not used. ${file} holds no certificate in PEM form.`]);
  }
  // With no config, it starts nothing.
  const { stderr } = await runCliInProcess(["up"], { cwd: folder, env: { SSL_CERT_FILE: "gone.pem" } });
  expect(stderr).toContain(`Warning: SSL_CERT_FILE is not used. Cannot read ${folder}/gone.pem: it does not exist.`);
});
