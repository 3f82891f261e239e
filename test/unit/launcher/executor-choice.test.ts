import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { PACKAGE_ROOT } from "../../../src/util/package-root-and-version.js";
import { testFolder } from "../../support/api-double.js";
import { clusterConfig } from "../../support/cluster-config.js";
import { QUICK_START } from "../../support/spawn-cli.js";

/** Starts the three processes' services, makes a call that needs the executor, and prints every file that was loaded. */
const PROGRAM = `
import { Session } from "node:inspector";
const load = (path) => import(${JSON.stringify(PACKAGE_ROOT)} + "dist/" + path);
const config = (await load("config/load.js")).loadConfig("c.yaml");
const { startService } = await load("service/start-service.js");
const launcher = (await load("launcher/main.js")).createLauncher;
await startService("launcher", config, async (context) => (globalThis.service = await launcher(context)));
await startService("gateway", config, (await load("gateway/main.js")).createGateway);
await load("server/main.js");
const { findings } = (await service.app.inject({ method: "POST", url: "/v1/examine_engine", body: {} })).json();
const [session, files] = [new Session(), []];
session.on("Debugger.scriptParsed", ({ params }) => files.push(params.url)).connect();
session.post("Debugger.enable");
(await import("node:fs")).writeFileSync("report.json", JSON.stringify({ files, findings }));
process.exit();`;

/** The engine and the API server only count their connections, and close them. */
async function startOn(config) {
  const dir = testFolder();
  const calls = { engine: 0, cluster: 0 };
  const listen = async (name, where) => {
    const server = createServer((socket) => socket.destroy() && calls[name]++);
    onTestFinished(() => void server.close());
    await once(server.listen(where), "listening");
    return server.address();
  };
  const engine = await listen("engine", { path: join(dir, "engine.sock") });
  const { port } = await listen("cluster", { host: "127.0.0.1", port: 0 });
  const kubeconfig = {
    clusters: [{ name: "c", cluster: { server: `https://127.0.0.1:${port}` } }],
    users: [{ name: "c", user: { token: "made-up" } }],
    contexts: [{ name: "c", context: { cluster: "c", user: "c" } }],
    "current-context": "c",
  };
  const models = { m: { backend: "script", script: "s" } };
  writeFileSync(join(dir, "kubeconfig"), JSON.stringify(kubeconfig));
  writeFileSync(join(dir, "c.yaml"), JSON.stringify({ data_dir: join(dir, "d"), models, ...config }));
  const env = { PATH: process.env.PATH, DOCKER_HOST: `unix://${engine}`, KUBECONFIG: join(dir, "kubeconfig") };
  await promisify(execFile)(process.execPath, [...QUICK_START, "--input-type=module", "--eval", PROGRAM], {
    cwd: dir,
    env,
  });
  const { files, findings } = JSON.parse(readFileSync(join(dir, "report.json"), "utf8"));
  const ofKubernetes = files.filter((file) => /executors\/kubernetes|@kubernetes|relay-listener/.test(file));
  return {
    calls,
    ofKubernetes,
    failed: findings.filter(({ status }) => status === "failed").map(({ check }) => check),
  };
}

test("Docker's users load nothing of Kubernetes", async () => {
  const { calls, ofKubernetes, failed } = await startOn({ repos_root: "/srv/repos" });
  expect([ofKubernetes, calls.cluster, failed]).toEqual([[], 0, ["engine"]]);
  expect(calls.engine).toBeGreaterThan(0);
});

test("a cluster's launcher calls no engine, and starts while the API server is down", async () => {
  const { calls, ofKubernetes, failed } = await startOn(await clusterConfig());
  expect([calls.engine, failed]).toEqual([0, ["git container", "images", "cluster"]]);
  expect(ofKubernetes.join()).toContain("@kubernetes/client-node");
  expect(calls.cluster).toBeGreaterThan(0);
});
