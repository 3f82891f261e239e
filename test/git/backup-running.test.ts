import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { acquireBackupLock } from "../../src/backup/backup-lock.js";
import { dataDirLayout } from "../../src/config/data-dir-layout.js";
import { listLogFiles } from "../../src/delegation-log/files.js";
import { ApiTokens } from "../../src/server/access/tokens.js";
import { DelegationLogWriter } from "../../src/server/log/delegation-log-writer.js";
import { Store } from "../../src/server/store/store.js";
import { backupCommand, scratchFolder } from "../support/backups.js";
import { startGitStack } from "../support/git-stack.js";
import { startMemoryStack, until, upstreamModel } from "../support/memory-stack.js";
import { git } from "../support/repos.js";
import { runCli } from "../support/spawn-cli.js";
import { startUpstream } from "../support/upstream.js";

const QUESTION = { max_tokens: 100, messages: [{ role: "user", content: "Hello" }] };

test("after a restore, a running task is interrupted, the others go on, and each token is counted once", async () => {
  const upstream = await startUpstream({
    handler: { text: "pong", usage: { input_tokens: 900, output_tokens: 100 } },
  });
  onTestFinished(() => upstream.close());
  const models = { paid: upstreamModel(upstream, { max_agents: 1, daily_cap: { tokens: 100_000 } }) };
  await using stack = await startMemoryStack({ config: { models }, locked: true });
  const [repo, file] = [stack.repo(), join(scratchFolder(), "backup.tgz")];
  const tokens = new ApiTokens(dataDirLayout(stack.dataDir));
  const { id: tokenId } = tokens.create({ admin: true });
  const start = (program) =>
    stack.call("dispatch_start", { agent: "shell", model: "paid", repo_path: repo, prompt: stack.agent(program) });
  const spend = async ({ callGateway, write, print }) => {
    await callGateway(QUESTION);
    write("work.txt", "work\n");
    print("spent\n");
  };
  const hasSpent = ({ handle }) =>
    until(async () => stack.stdoutOf(await stack.call("dispatch_inspect", { handle })) === "spent\n");

  const finished = await stack.shell(repo, spend, { model: "paid" });
  const running = await start((sandbox) => spend(sandbox).then(sandbox.untilReleased));
  await hasSpent(running);
  const queued = await start(spend);
  expect(await backupCommand("backup", file, stack.dataDir)).toMatchObject({ code: 0, json: { tasks: 3, running: 2 } });
  expect(await backupCommand("restore", file, stack.dataDir, "--replace")).toMatchObject({
    code: 69,
    stderr: expect.stringMatching(/server is running on .*; stop agentbox first/),
  });

  for (const name of ["server", "gateway", "launcher"]) await stack.kill(name);
  for (const run of await stack.executor.list()) await stack.executor.removeSandbox(run);
  fs.rmSync(stack.dataDir, { recursive: true });
  expect(await backupCommand("restore", file, stack.dataDir)).toMatchObject({ code: 0, stderr: "" });
  for (const name of ["launcher", "gateway", "server"]) await stack.start(name);

  const tasks = [finished, running, queued];
  const results = await Promise.all(tasks.map(({ handle }) => stack.call("dispatch_wait", { handle })));
  expect(results).toMatchObject([
    { state: "completed" },
    { state: "failed", kind: "interrupted", error: expect.stringContaining("when the backup was made") },
    { state: "completed" },
  ]);
  for (const result of results) {
    expect([result.usage.total_tokens, stack.linesOf(result).length, stack.stdoutOf(result)]).toEqual([
      1000,
      1,
      "spent\n",
    ]);
    expect(stack.files(repo, result.branch)["work.txt"]).toBe("work\n");
    const requests = fs.readFileSync(
      join(stack.dataDir, "invocations", result.invocation_id, "requests.jsonl"),
      "utf8",
    );
    expect(requests.trimEnd().split("\n")).toHaveLength(1);
  }
  expect([upstream.requests.length, tokens.list().map(({ id }) => id)]).toEqual([3, [tokenId]]);
  await until(async () => (await stack.leftovers()).length === 0);
  const [day] = fs.readdirSync(join(stack.dataDir, "gateway")).filter((name) => name.startsWith("day-"));
  const spends = fs.readFileSync(join(stack.dataDir, "gateway", day), "utf8").match(/"tokens":\d+/g);
  expect(spends).toEqual(Array(3).fill('"tokens":1000'));
});

test("the database and the log agree in backups that are made while tasks end and the log rotates", async () => {
  await using stack = await startMemoryStack({ config: { limits: { log_file: "8KiB" } } });
  const [repo, dir] = [stack.repo(), scratchFolder()];
  let isBusy = true;
  const workers = [1, 2, 3].map(async () => {
    while (isBusy) await stack.shell(repo, ({ write }) => write("a", "a"));
  });
  await until(() => listLogFiles(join(stack.dataDir, "logs")).length > 1);
  const names = ["first", "second", "third"];
  try {
    // In a process of its own, so that the server goes on while the database is copied.
    for (const name of names)
      expect(await runCli(["backup", join(dir, `${name}.tgz`), "--data-dir", stack.dataDir])).toMatchObject({
        code: 0,
      });
  } finally {
    isBusy = false;
    await Promise.all(workers);
  }

  for (const name of names) {
    const layout = dataDirLayout(join(dir, name));
    expect((await backupCommand("restore", join(dir, `${name}.tgz`), layout.dataDir)).code).toBe(0);
    const store = new Store(join(layout.dataDir, "server/state.db"));
    new DelegationLogWriter(store, layout.delegationLog, console).flush();
    const all = [...store.invocationsCreatedBefore(Date.now())];
    store.close();
    const lines = listLogFiles(layout.logsDir).flatMap(({ path }) =>
      fs.readFileSync(path, "utf8").split("\n").slice(0, -1),
    );
    const ended = all.filter(({ state }) => state !== "running").map(({ id }) => id);
    expect(ended.length).toBeGreaterThan(0);
    expect(lines.map((line) => JSON.parse(line).invocation_id).sort()).toEqual(ended.sort());
    expect(fs.readdirSync(layout.invocationsDir).sort()).toEqual(all.map(({ id }) => id).sort());
  }
});

test("while a backup runs, tasks end but their files stay, and a second backup is refused", async () => {
  await using stack = await startMemoryStack();
  const release = await acquireBackupLock(dataDirLayout(stack.dataDir), fs.statSync(stack.dataDir));
  const result = await stack.shell(stack.repo(), ({ write }) => write("a", "a"));
  const second = await backupCommand("backup", join(scratchFolder(), "second.tgz"), stack.dataDir);
  expect([result.state, second.json.code]).toEqual(["completed", "already_running"]);
  await sleep(100);
  expect(stack.executor.workspaces()).toHaveLength(1);
  release();
  await until(() => stack.executor.workspaces().length === 0);

  // A backup that was killed leaves the file, but not its lock.
  fs.writeFileSync(join(stack.dataDir, "backup.lock"), "");
  await stack.shell(stack.repo(), ({ write }) => write("a", "a"));
  await until(() => stack.executor.workspaces().length === 0);
});

test("a plan whose first task was being checked goes on to its end after a restore", async () => {
  const stack = await startGitStack();
  onTestFinished(() => stack.close());
  const [repo_path, file, go] = [stack.repo(), join(scratchFolder(), "backup.tgz"), join(stack.dir, "go")];
  const dataDir = join(stack.env.AGENTBOX_URL.slice("unix:".length), "../..");
  const checks = `test -e a.txt; echo >> ${stack.dir}/checks; until [ -e ${go} ]; do sleep 0.05; done`;
  const tasks = [
    { label: "first", task: "echo a > a.txt", checks },
    { label: "second", task: "cp a.txt b.txt", needs: ["first"] },
  ];
  const batch = { agent: "shell", repo_path, tasks };
  const cutOff = stack.call("delegate_batch", batch).catch(() => {});
  await until(() => fs.existsSync(join(stack.dir, "checks")));
  expect(await backupCommand("backup", file, dataDir)).toMatchObject({ code: 0, json: { running: 2 } });
  for (const name of ["server", "gateway", "launcher"]) await stack.kill(name);
  await cutOff;
  fs.writeFileSync(go, "");

  expect((await backupCommand("restore", file, dataDir, "--replace")).code).toBe(0);
  for (const name of ["launcher", "gateway", "server"]) await stack.start(name);
  const result = await stack.call("delegate_batch", batch);
  expect(result.tasks.map(({ state }) => state)).toEqual(["completed", "completed"]);
  expect(git(repo_path, "show", `${result.tasks[1].branch}:b.txt`)).toBe("a");
  // The check ran again, and no agent did.
  expect(fs.readFileSync(join(stack.dir, "checks"), "utf8")).toBe("\n\n");
  expect((await stack.call("list_delegations")).delegations).toHaveLength(2);
});
