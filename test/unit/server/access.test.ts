import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { createClient } from "../../../dist/client/client.js";
import { dataDirLayout } from "../../../dist/config/data-dir-layout.js";
import { parseConfig } from "../../../dist/config/load.js";
import { NO_USAGE } from "../../../dist/contract/public/add-usage.js";
import { callerForToken, newTokenGrant } from "../../../dist/server/access/caller.js";
import { ApiTokens } from "../../../dist/server/access/tokens.js";
import { createServer } from "../../../dist/server/main.js";
import { Store } from "../../../dist/server/store/store.js";
import { startService } from "../../../dist/service/start-service.js";
import { freePort, rawRequest } from "../../support/http.js";
import { runCliInProcess } from "../../support/in-process-cli.js";
import { runCli } from "../../support/spawn-cli.js";

const USERS = {
  alice: { uid: 1001, gid: 1001, repos_root: "/srv/alice", models: ["small"] },
  bob: { uid: 1002, gid: 1002, repos_root: "/srv/bob", admin: true },
};
const script = { backend: "script", script: "turns.yaml" };
const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** The real server, with no launcher or gateway behind it. */
async function serve(fields) {
  vi.stubEnv("AGENTBOX_LOG_LEVEL", "silent");
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-"));
  const [file, port] = [join(dir, "agentbox.yaml"), await freePort()];
  const http = { listen: port, allowed_hosts: ["GPU.example.org"], allowed_origins: ["https://app.example.org/"] };
  const written = { data_dir: join(dir, "data"), models: { big: script, small: script }, http, ...fields };
  fs.writeFileSync(file, JSON.stringify(written));
  const config = parseConfig(JSON.stringify(written), file, {});
  const layout = dataDirLayout(config.data_dir);
  const running = await startService("server", config, createServer);
  const socket = { socketPath: layout.controlSocket("server") };
  const url = `http://127.0.0.1:${port}`;
  return {
    ...{ dir, config, layout, socket, url, tcp: { host: "127.0.0.1", port } },
    token: (user, admin = false) => new ApiTokens(layout).create(newTokenGrant(config, user, admin)).token,
    reload(changed) {
      fs.writeFileSync(file, JSON.stringify({ ...written, ...changed }));
      running.reload();
    },
    modes: () => [socket.socketPath, layout.logsDir].map((path) => fs.statSync(path).mode & 0o777),
    client: (token) => createClient({ url, token, env: {} }),
    file,
    cli: (args) => runCliInProcess(args, { env: { AGENTBOX_CONFIG: file } }),
    async [Symbol.asyncDispose]() {
      await running.close();
      fs.rmSync(dir, { recursive: true });
    },
  };
}

describe("with users", () => {
  let server;
  let alice;
  beforeAll(async () => {
    server = await serve({ users: USERS });
    alice = server.token("alice");
  });
  afterAll(() => server[Symbol.asyncDispose]());

  it("wants a token on the socket and over TCP, for all but the dashboard's files and the socket's health check", async () => {
    const routes = ["POST /v1/list_models", "GET /v1/openapi.json", "POST /mcp", "POST /v1/%6cist_models"];
    for (const target of [server.socket, server.tcp]) {
      for (const [method, path] of routes.map((route) => route.split(" "))) {
        for (const headers of [{}, bearer("abx_wrong"), bearer("../lock"), { authorization: `Basic ${alice}` }]) {
          const answer = await rawRequest(target, path, { method, headers });
          expect(answer).toMatchObject({ status: 401, body: { code: "unauthorized" } });
          expect(answer.headers["www-authenticate"]).toMatch(/^Bearer/);
        }
      }
      expect((await rawRequest(target, "/v1/list_models", { headers: bearer(alice) })).status).toBe(200);
    }
    expect((await rawRequest(server.socket, "/healthz", { method: "GET" })).status).toBe(200);
    expect((await rawRequest(server.tcp, "/healthz", { method: "GET" })).status).toBe(401);
  });

  it("serves the dashboard's files with no token, under a policy, but not to another site", async () => {
    for (const path of ["/", "/dashboard/app.js"]) {
      const { status, headers } = await fetch(`${server.url}${path}`);
      expect([status, headers.get("content-security-policy")]).toEqual([
        200,
        expect.stringMatching(/^default-src 'none'/),
      ]);
      const rebound = await rawRequest(server.tcp, path, { method: "GET", headers: { host: "other.example.org" } });
      expect(rebound.status).toBe(403);
    }
    for (const path of ["/dashboard/../../package.json", "/dashboard/", "/v1/gpu_history"]) {
      expect((await rawRequest(server.tcp, path, { method: "GET" })).status).toBe(401);
    }
  });

  it("tells a stranger with a long task what is wrong, and logs nothing of it", async () => {
    const task = { task: "x".repeat(8 << 20), repo_path: "/srv/alice/r" };
    await expect(server.client("abx_wrong").delegateTask(task)).rejects.toMatchObject({ code: "unauthorized" });
    expect(fs.existsSync(server.layout.delegationLog)).toBe(false);
  });

  it("names a port that is taken", async () => {
    const failed = await runCli(["serve", "server"], {
      env: { AGENTBOX_CONFIG: server.file, AGENTBOX_DATA: join(server.dir, "second") },
    });
    expect(failed).toMatchObject({ code: 65, stderr: expect.stringContaining("another program listens there") });
  });

  it.each([
    [{ host: "localhost:1" }, 200],
    [{ host: "[::1]:8787" }, 200],
    [{ host: "gpu.example.org", origin: "https://gpu.example.org" }, 200],
    [{ origin: "https://app.example.org" }, 200],
    [{ host: "evil.example" }, 403],
    [{ host: "localhost.evil.example" }, 403],
    [{ host: "evil.example@localhost" }, 403],
    [{ origin: "https://app.example.org.evil.example" }, 403],
    [{ origin: "http://localhost:3000" }, 403],
    [{ origin: "null" }, 403],
  ])("answers the headers %j with %i", async (headers, status) => {
    const answer = await rawRequest(server.tcp, "/v1/list_models", { headers: { ...headers, ...bearer(alice) } });
    expect(answer.status).toBe(status);
    expect(answer.headers["access-control-allow-origin"]).toBe(status === 200 ? headers.origin : undefined);
  });

  it("answers a browser's preflight for an allowed origin alone", async () => {
    const ask = (origin) => rawRequest(server.tcp, "/mcp", { method: "OPTIONS", headers: { origin } });
    expect((await ask("https://app.example.org")).status).toBe(204);
    expect((await ask("https://evil.example")).status).toBe(403);
  });

  it("shows a user their own models, and refuses the others however they are asked for", async () => {
    const client = server.client(alice);
    const { default: chosen, models } = await client.listModels();
    expect([chosen, Object.keys(models)]).toEqual(["small", ["small"]]);
    expect((await client.dispatchOptions()).agents[0].model.suggestions).toEqual(["small"]);
    const task = { task: "x", repo_path: "/srv/alice/r" };
    const refusal = { code: "forbidden", message: expect.stringContaining("may not use the model big") };
    for (const way of [{ model: "big" }, { escalate: ["big"] }, { attempts: [{}, { model: "big" }] }]) {
      await expect(client.delegateTask({ ...task, ...way })).rejects.toMatchObject(refusal);
    }
    await expect(client.delegateTask({ ...task, model: "none" })).rejects.toThrow("choose one of: small.");
  });

  it.each(["load_model", "unload_model", "probe_model"])("keeps %s for admins", async (name) => {
    const ask = (token) => server.client(token).call(name, { model: "none" });
    await expect(ask(alice)).rejects.toMatchObject({ code: "forbidden" });
    for (const token of [server.token("bob"), server.token("alice", true), server.token(undefined, true)]) {
      await expect(ask(token)).rejects.toMatchObject({ code: "unknown_model" });
    }
  });

  it("lets an admin probe a model that their tasks may not use", async () => {
    const dear = { backend: "anthropic", endpoint: "http://127.0.0.1:9", model_name: "dear" };
    await using own = await serve({ users: USERS, models: { small: script, dear } });
    const probing = own.client(own.token("alice", true)).call("probe_model", { model: "dear" });
    // This server has no gateway, so the probe gets as far as asking for it.
    await expect(probing).rejects.toMatchObject({ code: "daemon_unavailable" });
  });

  it("keeps drain and gc for admins", async () => {
    const [user, admin] = [alice, server.token("bob")].map(server.client);
    const refused = (name, request) => expect(user.call(name, request)).rejects.toMatchObject({ code: "forbidden" });
    await Promise.all([refused("drain", {}), refused("gc", { dry_run: true })]);
    expect(await admin.call("drain", {})).toMatchObject({ draining: true });
    await refused("drain", { undo: true });
    expect(await admin.call("drain", { undo: true })).toMatchObject({ draining: false });
    await expect(admin.call("gc", {})).rejects.toMatchObject({ code: "daemon_unavailable" });
  });

  it("tells an admin whose token has no user that it cannot start tasks", async () => {
    const client = server.client(server.token(undefined, true));
    await expect(client.delegateTask({ task: "x", repo_path: "/srv/alice/r" })).rejects.toThrow(
      "does not belong to a user",
    );
  });

  it("makes, lists and revokes tokens at once, and stores none", async () => {
    const { token, id } = JSON.parse((await server.cli(["token", "create", "alice", "--json"])).stdout);
    await server.client(token).listModels();
    const folder = join(server.layout.privateDir("server"), "tokens");
    const stored = fs.readdirSync(folder).map((name) => name + fs.readFileSync(join(folder, name), "utf8"));
    expect(stored.join()).not.toContain(token.slice(4));
    expect((await server.cli(["token", "list"])).stdout).toMatch(new RegExp(`^${id} +alice +user`, "m"));
    expect((await server.cli(["token", "revoke", id])).code).toBe(0);
    await expect(server.client(token).listModels()).rejects.toMatchObject({ code: "unauthorized" });
    expect(await server.cli(["token", "create"])).toMatchObject({
      code: 64,
      stderr: expect.stringContaining("alice, bob"),
    });
  });

  it("reads a token from a file only if that is private", async () => {
    const file = join(server.dir, "agentbox/token");
    fs.mkdirSync(join(file, ".."));
    fs.writeFileSync(file, `\ufeff${alice}\r\n`, { mode: 0o600 });
    const client = createClient({ url: server.url, env: { XDG_CONFIG_HOME: server.dir } });
    expect((await client.listModels()).default).toBe("small");
    fs.chmodSync(file, 0o640);
    await expect(client.listModels()).rejects.toThrow("chmod 600");
  });

  it.each(["legacy", "auto"])("serves MCP to the official client (%s), as the token's user", async (mode) => {
    const client = new Client({ name: "planner", version: "1" }, { versionNegotiation: { mode } });
    const url = new URL(`${server.url}/mcp?tools=list_models,dispatch_start`);
    await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers: bearer(alice) } }));
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name)).toEqual(["list_models", "dispatch_start"]);
    expect((await client.callTool({ name: "list_models" })).structuredContent.default).toBe("small");
    const start = { agent: "claude", prompt_file: server.config.file, repo_path: "/srv/alice/r", label: mode };
    const refused = await client.callTool({ name: "dispatch_start", arguments: start });
    expect(refused.structuredContent.error).toBe("prompt_file is not a known key.");
    const lines = fs.readFileSync(server.layout.delegationLog, "utf8").trim().split("\n");
    expect(JSON.parse(lines.at(-1))).toMatchObject({ type: "refusal", user: "alice", label: mode });
    await client.close();
  });
});

it("voids the tokens of a user who is removed or replaced, and keeps the socket shut when all are", async () => {
  await using server = await serve({ users: USERS });
  const status = async (headers) => (await rawRequest(server.socket, "/v1/list_models", { headers })).status;
  const alice = bearer(server.token("alice"));
  expect(await status(alice)).toBe(200);
  server.reload({ users: { alice: { ...USERS.alice, uid: 1003 } } });
  expect(await status(alice)).toBe(401);
  server.reload({ users: undefined, repos_root: "/srv/repos" });
  expect(server.modes()).toEqual([0o666, 0o700]);
  expect([await status(alice), await status({})]).toEqual([401, 401]);
});

it("serves the owner with no token on the socket, but never over TCP", async () => {
  await using server = await serve({ repos_root: "/srv/repos" });
  expect(server.modes()).toEqual([0o660, 0o750]);
  expect((await rawRequest(server.socket, "/v1/list_models")).status).toBe(200);
  expect((await rawRequest(server.tcp, "/v1/list_models")).status).toBe(401);
  const owner = server.client(server.token());
  expect((await owner.listModels()).default).toBe("big");
});

it("gives the owner's tokens to a user named owner, and to nobody else", () => {
  const withUsers = (users) =>
    parseConfig(JSON.stringify({ models: { small: script }, repos_root: "/r", users }), "/c", {});
  const grant = newTokenGrant(withUsers(undefined), undefined, false);
  expect(callerForToken(withUsers({ owner: USERS.alice }), grant)).toEqual({ user: "owner", admin: false });
  expect(callerForToken(withUsers(USERS), grant)).toBeUndefined();
});

it("shows no result_path for the task of a user that a reload removed", async () => {
  const uid = process.getuid() || USERS.alice.uid;
  const getuid = vi.spyOn(process, "getuid");
  await using server = await serve({
    users: { ...USERS, alice: { ...USERS.alice, uid }, bob: { ...USERS.bob, uid: uid + 1 } },
  });
  getuid.mockReturnValue(uid);
  onTestFinished(() => getuid.mockRestore());
  const [id, run, job] = [crypto.randomUUID(), "0123456789ab", { type: "agent", agent: "claude", model: "small" }];
  const store = new Store(join(server.layout.privateDir("server"), "state.db"));
  const task = { id, handle: "h", user: "alice", job, state: "completed", calledAt: 1, tidied: true, warnings: [] };
  store.invocations.put(id, { ...task, repository: { work_tree: "/srv/alice/r" }, base: "0".repeat(40) });
  store.runs.put(run, {
    id: run,
    invocation: id,
    job,
    parent: "0".repeat(40),
    phase: "done",
    enteredAt: {},
    usage: NO_USAGE,
    answerFile: "answer",
  });
  store.close();
  const answer = server.layout.runFile(run, "answer");
  fs.mkdirSync(server.layout.runDir(run));
  fs.writeFileSync(answer, "done");
  const admin = server.client(server.token("bob"));
  const inspect = () => admin.dispatchInspect({ invocation_id: id });

  expect((await inspect()).result_path).toBe(answer);
  server.reload({ users: { bob: { ...USERS.bob, uid: uid + 1 } } });
  expect((await inspect()).result_path).toBeUndefined();
});
