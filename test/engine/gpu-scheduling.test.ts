import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { endlessModel, scriptedModel } from "../support/gguf.js";
import { startOllama } from "../support/ollama.js";
import { startRegistry } from "../support/ollama-registry.js";
import { git } from "../support/repos.js";
import { HOLD, startStack, until } from "../support/stack.js";
import { finishLoading, loadsOf, SLOW_START, TOOL_FLAGS, vllmModel } from "../support/vllm.js";

const ask = (words) => `node -e '
  const { AGENTBOX_BASE_URL: url, AGENTBOX_TOKEN: token, AGENTBOX_MODEL: model } = process.env;
  const body = JSON.stringify({ model, max_tokens: 16, messages: [{ role: "user", content: "${words}" }] });
  fetch(url + "/v1/chat/completions", { method: "POST", headers: { authorization: "Bearer " + token }, body })
    .then((reply) => reply.json()).then(({ choices }) => console.log(choices[0].message.content));'`;

let stack;
let ollama;
let registry;
let repo;

const setUsedMib = (mib) => fs.writeFileSync(join(stack.dir, "bin/memory"), `0, 24576, ${mib}\n`);
const start = (model, script, options) => stack.shell(repo, script, { model, wait: "0", ...options });
const inspect = ({ handle }) => stack.call("dispatch_inspect", { handle });
const finish = ({ handle }) => stack.call("dispatch_wait", { handle });
const waitsFor = (task, words) => until(async () => (await inspect(task)).wait_reason?.includes(words), words);
const models = async () => (await stack.call("list_models")).models;
const backends = () => stack.containers("agentbox.role=backend");

async function holding(model) {
  const task = await start(model, `echo 1 > partial; echo holding; ${HOLD}; ${ask("Hi")}`);
  return { task, working: () => until(() => stack.stdoutOf(task).includes("holding")) };
}

beforeAll(async () => {
  [ollama, registry] = await Promise.all([startOllama(), startRegistry()]);
  const config = {
    models: {
      quick: await vllmModel([...TOOL_FLAGS, "--crash-on", "Die"], { context_window: 4096 }),
      slow: await vllmModel(SLOW_START),
      sleepy: await vllmModel([], { swap: "sleep" }),
      groggy: await vllmModel(["--bad-wake"], { swap: "sleep" }),
      broken: await vllmModel(["--crash-during-load"]),
      small: await ollama.add("small", endlessModel(), { context_window: 2048 }),
      absent: ollama.entry(registry.publish("absent", scriptedModel("Pulled.")), { context_window: 2048 }),
    },
    limits: { retry_window: "1s", kill_grace: "1s" },
  };
  stack = await startStack({ config });
  repo = stack.repo();
  const bin = join(stack.dir, "bin");
  fs.mkdirSync(bin);
  fs.writeFileSync(join(bin, "nvidia-smi"), `#!/bin/sh\ncat ${bin}/memory\n`, { mode: 0o755 });
  setUsedMib(300);
  await stack.kill("launcher", "SIGTERM");
  await stack.start("launcher", { PATH: `${bin}:${process.env.PATH}` });
});
afterAll(async () => {
  await stack?.close();
  await ollama?.close();
  await registry?.close();
});

test("a task waits for another program's GPU memory, and then its model is started", async () => {
  setUsedMib(12_288);
  const task = await start("quick", ask("Hi"));
  await waitsFor(task, "GPU 0, where another program holds 12 GiB; number 1 in line");
  expect((await models()).quick).toMatchObject({ gpus: [0], slots: { used: 0 }, queue: 1 });
  expect(await backends()).toEqual([]);
  setUsedMib(300);
  expect(await finish(task)).toMatchObject({ state: "completed", untrusted: { report: "Hello from quick.\n" } });
  expect((await stack.cli(["models"])).stdout).toMatch(/^quick +vllm +ready +0 +0\/4 +0/m);
});

test.each([
  ["gives up", ask("Die")],
  ["carries on", `${ask("Die")}; ${HOLD}`],
])("a crash under an agent that %s ends the task with its work delivered", async (_, script) => {
  const result = await finish(await start("quick", `echo 1 > partial; ${script}`));
  expect(result).toMatchObject({
    kind: "backend_unavailable",
    error: expect.stringContaining("exited with code 1"),
    untrusted: { error_detail: expect.stringContaining("EngineDeadError") },
  });
  expect(git(repo, "show", `${result.branch}:partial`)).toBe("1");
});

test("a crash during the load fails the task, and `models load`, with the end of the log", async () => {
  expect(await finish(await start("broken", "true"))).toMatchObject({
    kind: "backend_unavailable",
    error: expect.stringContaining("exited with code 1 while loading"),
    untrusted: { error_detail: expect.stringContaining("Engine core initialization failed") },
  });
  const load = await stack.cli(["models", "load", "broken"]);
  expect(load).toMatchObject({ code: 70, stdout: expect.stringContaining("Engine core initialization failed") });
});

test("a slow load and then its lease survive restarts, and Ollama gets the GPU only afterwards", async () => {
  const loadsBefore = loadsOf(stack.dataDir).length;
  const restart = () => stack.kill("server").then(() => stack.start("server"));
  const { task, working } = await holding("slow");
  await waitsFor(task, "Loading slow on GPU 0");
  const next = await start("small", ask("Hi"));
  await restart();
  await waitsFor(next, "GPU 0, held by slow");
  expect(await models()).toMatchObject({ slow: { state: "loading" }, small: { slots: { used: 0 }, queue: 1 } });

  finishLoading(stack.dataDir, "slow");
  await working();
  await restart();
  await waitsFor(next, "GPU 0, held by slow");
  await expect(stack.call("unload_model", { model: "slow" })).rejects.toMatchObject({ code: "wrong_state" });
  expect(await ollama.loaded()).toEqual([]);

  await stack.touch(task, "/tmp/go");
  expect((await finish(task)).untrusted.report).toContain("Hello from slow.");
  expect(await finish(next)).toMatchObject({ state: "completed", usage: { output_tokens: 16 } });
  expect([await backends(), loadsOf(stack.dataDir).slice(loadsBefore)]).toEqual([[], ["slow"]]);
  expect(await models()).toMatchObject({ slow: { state: "unloaded" }, small: { state: "ready" } });
});

test("vLLM starts only after Ollama's task has ended and all its models are gone, a stranger's too", async () => {
  const { task, working } = await holding("small");
  await working();
  await ollama.add("strangers", scriptedModel("Hello."));
  await ollama.load("strangers");
  const next = await start("slow", "true", { timeout: "1m" });
  await waitsFor(next, "held by Ollama at 127.0.0.1");
  expect([await backends(), (await ollama.loaded()).length]).toEqual([[], 2]);
  await stack.touch(task, "/tmp/go");
  await waitsFor(next, "Loading slow");
  expect([(await inspect(task)).kind, await ollama.loaded()]).toEqual([undefined, []]);

  await stack.call("dispatch_cancel", { handle: next.handle });
  expect((await finish(next)).state).toBe("cancelled");
  expect(await stack.call("unload_model", { model: "slow" })).toMatchObject({ state: "unloaded" });
  expect(await backends()).toEqual([]);
});

test("probe, load and unload go through the same leases", async () => {
  const probe = await stack.cli(["models", "probe", "quick"]);
  expect(probe).toMatchObject({ code: 0, stdout: expect.stringMatching(/quick can call a tool[\s\S]*4,096 tokens/) });
  expect(await stack.call("load_model", { model: "small" })).toEqual({ model: "small", state: "ready", gpus: [0] });
  expect(await backends()).toEqual([]);
  expect((await stack.cli(["models", "unload", "small"])).stdout).toBe("small is unloaded.\n");
  expect(await ollama.loaded()).toEqual([]);
  await expect(stack.call("load_model", { model: "smoke" })).rejects.toMatchObject({ code: "invalid_request" });
  await expect(stack.call("probe_model", { model: "nameless" })).rejects.toMatchObject({ code: "unknown_model" });
});

test("a model sleeps through restarts and wakes, a bad wake costs a load, and an agent can cause neither", async () => {
  const loadsBefore = loadsOf(stack.dataDir).length;
  for (const model of ["sleepy", "groggy"]) await stack.call("load_model", { model });
  await Promise.all(["server", "gateway", "launcher"].map((name) => stack.kill(name)));
  const PATH = `${join(stack.dir, "bin")}:${process.env.PATH}`;
  await Promise.all([stack.start("server"), stack.start("gateway"), stack.start("launcher", { PATH })]);
  await until(async () => (await models()).groggy.state === "ready");
  expect((await models()).sleepy.state).toBe("sleeping");

  const devRoutes = `for path in /sleep /v1/../sleep /wake_up /collective_rpc; do
    curl -s --path-as-is -o /dev/null -w '%{http_code} ' -H "authorization: Bearer $AGENTBOX_TOKEN" -d '{}' "$AGENTBOX_BASE_URL$path"; done`;
  const { untrusted } = await finish(await start("sleepy", `${devRoutes}; ${ask("Hi")}`));
  expect(untrusted.report).toBe("404 404 404 404 Hello from sleepy.\n");
  expect(await stack.call("load_model", { model: "groggy" })).toMatchObject({ state: "ready" });
  expect(loadsOf(stack.dataDir).slice(loadsBefore)).toEqual(["sleepy", "groggy", "groggy"]);
  for (const model of ["sleepy", "groggy"]) await stack.call("unload_model", { model });
  expect(await backends()).toEqual([]);
});

test("a pull shows as the wait reason, and the deadline starts only with the agent", async () => {
  const release = registry.hold();
  const task = await start("absent", "echo Done.", { timeout: "3s" });
  await until(async () => /pulling/i.test((await inspect(task)).wait_reason ?? ""));
  await until(() => Date.now() > Date.parse(task.started_at) + 3000);
  expect((await inspect(task)).phase).toBe("backend");
  release();
  expect((await finish(task)).state).toBe("completed");
});

test("an evaluation loads each model once, though its tasks become ready one by one", async () => {
  const loadsBefore = loadsOf(stack.dataDir).length;
  const repo_path = stack.repo({ ".agentbox.yaml": "setup: sleep $(cat pause)\n", pause: "0" });
  stack.commit(repo_path, { pause: "15" });
  const tasks = ["HEAD^", "HEAD"].map((base) => ({ base, task: `${ask("Hi")} > answer`, checks: "grep Hello answer" }));
  const report = await stack.call("run_evaluation", { repo_path, tasks, agent: ["shell"], model: ["quick", "groggy"] });
  expect(report.pairs).toMatchObject([{ solved: 2 }, { solved: 2 }]);
  expect(loadsOf(stack.dataDir).slice(loadsBefore)).toEqual(["quick", "groggy"]);
});
