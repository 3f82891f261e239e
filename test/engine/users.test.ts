import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { createClient } from "../../dist/client/client.js";
import { connectMcp } from "../support/mcp.js";
import { chownTree, git, makeRepo } from "../support/repos.js";
import { HOLD, SERVICES, startStack, until } from "../support/stack.js";

const SERVICE_UID = 41000;
/** Its output tells one installation of the dependencies from another. */
const SETUP = "setup: mkdir deps && head -c 12 /dev/urandom | base64 > deps/mark\ndependency_folders: [deps]\n";

let stack;
let homes;
let alice;
let bob;
let admin;

/** A real account, which has only its token, in a private file, and the socket's address. */
async function account(name, uid) {
  const home = join(homes, name);
  const token = (await stack.cli(["token", "create", name])).stdout.trim();
  fs.mkdirSync(join(home, ".config/agentbox"), { recursive: true });
  fs.writeFileSync(join(home, ".config/agentbox/token"), token, { mode: 0o600 });
  chownTree(home, uid);
  fs.chmodSync(home, 0o700);
  const prefix = ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"];
  const command = [...prefix, ...stack.command.slice(-2)];
  const env = { PATH: process.env.PATH, HOME: home, AGENTBOX_URL: `unix:${stack.socket}` };
  const run = async (argv, extraEnv = {}) => {
    const child = spawn(argv[0], argv.slice(1), { cwd: home, env: { ...env, ...extraEnv } });
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    return { code, stdout, stderr };
  };
  return {
    uid,
    token,
    api: createClient({ url: env.AGENTBOX_URL, token, env: {} }),
    run: (...argv) => run([...prefix, ...argv]),
    cli: (args, extraEnv) => run([...command, ...args], extraEnv),
    mcp: () => connectMcp({ command, env, dir: home }),
    repo(files = undefined) {
      const path = makeRepo(join(homes, "shared", randomUUID()), files);
      chownTree(path, uid);
      fs.chmodSync(path, 0o700);
      return path;
    },
  };
}

const strangersFiles = (repo, uid) => execFileSync("find", [repo, "!", "-uid", `${uid}`], { encoding: "utf8" });
const shell = (repo_path, task, options = {}) => ({ agent: "shell", repo_path, task, ...options });

// Only root can act as other uids.
describe.runIf(process.getuid() === 0)("two users of a service that is not root", () => {
  let hers;
  let his;

  beforeAll(async () => {
    homes = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "abx-users-")));
    const shared = join(homes, "shared");
    fs.mkdirSync(shared);
    for (const dir of [homes, shared]) fs.chmodSync(dir, 0o755);
    // They share a root, so that nothing but their uids keeps them apart.
    const users = {
      alice: { uid: 41001, gid: 41001, repos_root: shared },
      bob: {
        uid: 41002,
        gid: 41002,
        repos_root: [shared, join(homes, "link"), join(homes, "bob/src")],
      },
    };
    const models = {
      single: { backend: "script", script: "turns.yaml", max_agents: 1 },
    };
    stack = await startStack({ uid: SERVICE_UID, config: { users, models } });
    fs.chmodSync(stack.configFile, 0o600);
    // As under sudo: root makes a token that the service must be able to read.
    const create = [...stack.command.slice(-1), "token", "create", "--admin"];
    const token = execFileSync(process.execPath, create, { env: stack.env, encoding: "utf8", stdio: "pipe" });
    admin = createClient({ url: `unix:${stack.socket}`, token, env: {} });
    [alice, bob] = await Promise.all([account("alice", 41001), account("bob", 41002)]);
  });

  afterAll(async () => {
    await stack?.close();
    fs.rmSync(homes, { recursive: true, force: true });
  });

  test("each gets a branch whose objects they own, over the CLI and over stdio MCP", async () => {
    const [herRepo, hisRepo] = [alice.repo(), bob.repo()];
    const flags = ["--repo", herRepo, "--agent", "shell", "--keep-workspace", "--idempotency-key", "same", "--json"];
    await using mcp = await bob.mcp();
    [hers, his] = await Promise.all([
      alice.cli(["delegate", ...flags, "--task", "echo hers | tee a"]).then(({ stdout }) => JSON.parse(stdout)),
      mcp.tool("delegate_task", shell(hisRepo, "echo his | tee a", { idempotency_key: "same" })),
    ]);
    for (const [{ uid }, repo, result, content] of [
      [alice, herRepo, hers, "hers"],
      [bob, hisRepo, his, "his"],
    ]) {
      expect(result, result.error).toMatchObject({ state: "completed", repo });
      expect(result.result_path).toBeUndefined();
      expect(git(repo, "show", `${result.branch}:a`)).toBe(content);
      expect(strangersFiles(repo, uid)).toBe("");
    }
    const logged = Object.fromEntries(stack.logLines().map(({ user, handle }) => [user, handle]));
    expect(logged).toEqual({ alice: hers.handle, bob: his.handle });
  });

  test("another's repository is refused, even where it is readable, and so is a link of one's own as a root", async () => {
    const refusal = await alice.cli(["delegate", "--repo", his.repo, "--agent", "shell", "--task", "cat a"]);
    expect(refusal).toMatchObject({ code: 64, stderr: expect.stringContaining("belongs to someone else") });
    const open = alice.repo();
    fs.chmodSync(open, 0o755);
    const check = (repo_path) => bob.api.runChecks({ repo_path, branch: "main", command: "true" });
    await expect(check(open)).rejects.toThrow("belongs to someone else");
    const link = join(homes, "link");
    fs.symlinkSync(join(homes, "alice"), link);
    fs.lchownSync(link, bob.uid, bob.uid);
    await expect(check(link).finally(() => fs.rmSync(link))).rejects.toThrow("a link that bob can change");
    // The launcher cannot look into his home.
    const hidden = join(homes, "bob/src");
    await bob.run("ln", "-s", join(homes, "alice/.config"), hidden);
    await expect(check(join(hidden, "agentbox")).finally(() => fs.rmSync(hidden))).rejects.toThrow(
      "outside repos_root",
    );
  });

  test("another's task is hidden over stdio MCP and over the CLI", async () => {
    await using mcp = await bob.mcp();
    expect((await mcp.tool("list_delegations")).delegations).toMatchObject([{ handle: his.handle }]);
    const output = await alice.cli(["dispatch", "output", his.handle, "--artifact", "events"]);
    expect(JSON.parse(output.stdout).code).toBe("not_found");
  });

  test("of data_dir a user reaches api.sock and their own kept workspace, and nothing else", async () => {
    expect((await alice.run("cat", join(hers.workspace, "a"))).stdout).toBe("hers\n");
    // Root lists every name, since one that cannot be listed can still be guessed.
    const all = execFileSync("find", [stack.dataDir], { encoding: "utf8" }).trim().split("\n");
    const probe = 'for path; do [ -r "$path" ] || [ -w "$path" ] && echo "$path"; done';
    expect((await bob.run("sh", "-c", probe, "sh", ...all)).stdout).toBe(`${stack.socket}\n`);
    const lost = await bob.cli(["list"], { AGENTBOX_URL: "", AGENTBOX_CONFIG: stack.configFile });
    expect(lost).toMatchObject({ code: 65, stderr: expect.stringContaining("Set AGENTBOX_URL") });
  });

  test("no cache serves another user, even for the same commit at the same path", async () => {
    const repo = alice.repo({ ".agentbox.yaml": SETUP });
    const first = await alice.api.delegateTask(shell(repo, "cat deps/mark"));
    chownTree(repo, bob.uid);
    const since = Date.now();
    const second = await bob.api.delegateTask(shell(repo, "cat deps/mark"));
    for (const { untrusted } of [first, second]) expect(untrusted.report).toMatch(/^\S{16}\n$/);
    expect(second.untrusted.report).not.toBe(first.untrusted.report);
    const created = await stack.events({ label: [`agentbox.instance=${stack.dataDir}`], event: ["create"] }, since);
    expect(created.map(({ Actor }) => Actor.Attributes["agentbox.step"])).toContain("snapshot");
  });

  test("an admin sees every task, and continues one as its user", async () => {
    const { delegations } = await admin.listDelegations();
    expect(new Set(delegations.map(({ user }) => user))).toEqual(new Set(["alice", "bob"]));
    await admin.dispatchContinue({ handle: hers.handle, prompt: "echo more >> a" });
    const { state, branch } = await alice.api.dispatchWait({ handle: hers.handle });
    expect([state, git(hers.repo, "show", `${branch}:a`)]).toEqual(["completed", "hers\nmore"]);
    expect(strangersFiles(hers.repo, alice.uid)).toBe("");
  });

  test("a removed user is shut out at once, and their tasks are still delivered", async () => {
    const body = JSON.stringify({ model: "m", max_tokens: 10, messages: [{ role: "user", content: "Hi" }] });
    const ask = `curl -so /dev/null -w '%{http_code} ' -H "x-api-key: $AGENTBOX_TOKEN" -d '${body}' $AGENTBOX_BASE_URL/v1/messages`;
    const repo = makeRepo(join(homes, "bob/src/app"));
    chownTree(join(homes, "bob/src"), bob.uid);
    const start = (script) => bob.api.delegateTask(shell(repo, script, { model: "single", wait: "0s" }));
    const task = await start(`touch c; ${ask}; ${HOLD}; ${ask}`);
    const [queued] = await Promise.all([start("touch d"), until(() => stack.stdoutOf(task))]);
    const config = parse(fs.readFileSync(stack.configFile, "utf8"));
    fs.writeFileSync(stack.configFile, stringify({ ...config, users: { alice: config.users.alice } }));
    for (const name of SERVICES) process.kill(stack.pid(name), "SIGHUP");
    await until(() => SERVICES.every((name) => stack.printed[name].includes("was reloaded")));
    await expect(bob.api.listDelegations()).rejects.toMatchObject({ code: "unauthorized" });
    await stack.touch(task, "/tmp/go");
    const ended = await Promise.all([task, queued].map(({ handle }) => admin.dispatchWait({ handle })));
    expect(ended.map(({ state, error }) => error ?? state)).toEqual(["completed", "completed"]);
    expect(ended.map(({ branch }) => git(repo, "diff", "--name-only", "main", branch))).toEqual(["c", "d"]);
    expect([stack.stdoutOf(task), strangersFiles(repo, bob.uid)]).toEqual(["200 200 ", ""]);
    await expect(admin.dispatchContinue({ handle: task.handle, prompt: "true" })).rejects.toThrow("no user named bob");
  });
});
