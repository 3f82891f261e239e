import { expect, test } from "vitest";
import { gpuHost, ollama, remote, vllm } from "../../support/gpu-host.js";
import { MINUTE } from "../../support/virtual-clock.js";

const loaded = (host) => host.loads.map(({ model }) => model);

test("a full model holds up no other, its queue goes by arrival, and a waiter that leaves takes no slot", async () => {
  const host = gpuHost({ models: { a: remote({ max_agents: 1 }), b: remote() } });
  const [, early, late, other] = ["a", "a", "a", "b"].map((model) => host.task(model, MINUTE));
  await host.clock.run(1);
  expect(other.state).toBe("working");
  expect(early.reason).toBe("Waiting for a slot of a (all 1 in use); number 1 in line.");
  expect(late.reason).toContain("number 2 in line");
  early.cancel();
  await host.clock.run(1);
  expect(late.reason).toContain("number 1 in line");
  await host.finish(10 * MINUTE);
  expect(late.startedAt).toBe(MINUTE);
  expect(host.scheduler.load("a")).toEqual({ used: 0, queued: 0 });
});

test("with no local model, nothing is polled and no timer is left", async () => {
  const host = gpuHost({ models: { a: remote() } });
  await host.clock.run(600 * MINUTE);
  expect([host.calls, host.clock.pending()]).toEqual([1, 0]);
});

test("the host's slots go by arrival across models, and checks need none", async () => {
  const host = gpuHost({ models: { a: remote(), b: remote() }, limits: { max_agents: 1 } });
  const tasks = [];
  for (const model of ["a", "b", "a", "b"]) {
    tasks.push(host.task(model, MINUTE));
    await host.clock.run(1);
  }
  expect(tasks[1].reason).toContain("a slot on this host (all 1 in use)");
  host.scheduler.acquire({ run: "check", pool: "the checks", arrivedAt: 9 }, new AbortController().signal, () => {});
  await host.finish(10 * MINUTE);
  expect(tasks.map(({ startedAt }) => startedAt / MINUTE)).toEqual([0, 1, 2, 3]);
  expect(host.scheduler.holds("check")).toBe(true);
});

test("the resident's queue is served before a swap, whose waiter holds no slot", async () => {
  const host = gpuHost({ models: { a: vllm({ max_agents: 1 }), b: vllm(), far: remote() }, limits: { max_agents: 2 } });
  host.task("a", MINUTE);
  await host.clock.run(1);
  const [swap, , far] = ["b", "a", "far"].map((model) => host.task(model, MINUTE));
  await host.clock.run(1);
  expect(swap.reason).toBe("Waiting for GPU 0, held by a until its queue is served; number 1 in line.");
  expect(far.state).toBe("working");
  await host.finish(10 * MINUTE);
  expect([loaded(host), host.faults]).toEqual([["a", "b"], []]);
});

test("after max_wait the resident gets no new task, and the overdue queue fills all its slots", async () => {
  const host = gpuHost({ models: { a: vllm({ max_agents: 1 }), b: vllm(), c: vllm() }, limits: { max_wait: "150s" } });
  const backlog = Array.from({ length: 6 }, () => host.task("a", MINUTE));
  await host.clock.run(1);
  const [first, second] = ["b", "b", "c"].map((model) => host.task(model, MINUTE));
  await host.clock.run(160_000);
  expect(first.reason).toContain("held by a until its running tasks end");
  expect(backlog[3].reason).toContain("GPU 0, where b is next");
  await host.finish(30 * MINUTE);
  expect([first.grantedAt, second.grantedAt]).toEqual([backlog[2].endedAt, backlog[2].endedAt]);
  expect(loaded(host)).toEqual(["a", "b", "c", "a"]);
});

test("a model that is still loading holds its GPU, also once its task is cancelled", async () => {
  const host = gpuHost({ models: { a: vllm(), b: vllm() }, nextLife: () => ({ loadMs: 2 * MINUTE }) });
  const gone = host.task("a", MINUTE);
  await host.clock.run(1.5 * MINUTE);
  expect(gone.reason).toBe("Loading a on GPU 0, 1m so far.");
  gone.cancel();
  host.task("b", MINUTE);
  await host.finish(10 * MINUTE);
  expect(host.loads.at(-1)).toMatchObject({ model: "b", at: 2 * MINUTE });
});

test("gpu_count takes a free GPU, then an idle one, and fails on a host with too few", async () => {
  const any = vllm({ gpu_count: 1 });
  const host = gpuHost({ models: { a: any, b: any, c: any, huge: vllm({ gpu_count: 3 }) } });
  const [, , , huge] = [host.task("a", 5 * MINUTE), host.task("b", MINUTE), host.task("c", 1), host.task("huge", 1)];
  await host.finish(10 * MINUTE);
  expect(host.loads.map(({ gpus }) => gpus)).toEqual([[0], [1], [1]]);
  expect(huge.failure.message).toContain("gpu_count 3, but nvidia-smi shows the launcher 2");
});

test("another program's memory is waited for, and costs a model on a second GPU nothing", async () => {
  const host = gpuHost({ models: { both: vllm({ gpus: [0, 1] }), one: vllm() }, limits: { max_wait: "1s" } });
  host.foreignMib.set(1, 10_240);
  const blocked = host.task("both", 1);
  await host.clock.run(MINUTE);
  const free = host.task("one", 1);
  await host.clock.run(MINUTE);
  expect(blocked.reason).toBe("Waiting for GPU 1, where another program holds 10 GiB; number 1 in line.");
  expect([free.state, [...host.containers.keys()]]).toEqual(["done", ["one"]]);
  host.foreignMib.clear();
  await host.finish(MINUTE);
  expect([loaded(host), host.faults, blocked.failure]).toEqual([["one", "both"], [], undefined]);
});

test("what was loaded into Ollama behind our back is unloaded before vLLM starts", async () => {
  const host = gpuHost({ models: { a: vllm(), o: ollama() } });
  await host.clock.run(1);
  host.inOllama.add("o");
  host.task("a", 1);
  await host.finish(MINUTE);
  expect([loaded(host), host.faults, host.inOllama.size]).toEqual([["a"], [], 0]);
});

test("a model unloads after idle_timeout, counted from its last task", async () => {
  const host = gpuHost({ models: { a: vllm({ idle_timeout: "1m" }), o: ollama({ gpus: [], idle_timeout: "1m" }) } });
  for (const model of ["a", "o"]) host.task(model, 2 * MINUTE);
  await host.clock.run(3 * MINUTE);
  expect([host.containers.size, host.inOllama.size]).toEqual([1, 1]);
  await host.clock.run(2000);
  expect([host.containers.size, host.inOllama.size, host.clock.pending()]).toEqual([0, 0, 0]);
});

test("load_timeout fails a load, but not for time in which the gateway was away", async () => {
  const host = gpuHost({ models: { a: vllm({ load_timeout: "1m" }) }, nextLife: () => ({ loadMs: 60 * MINUTE }) });
  const task = host.task("a", 1);
  await host.clock.run(1000);
  host.away = true;
  await host.clock.run(2 * MINUTE);
  host.away = false;
  await host.finish(5 * MINUTE);
  expect(task.failure.message).toContain("not ready within 1m");
  expect(task.failure.detail).toBe("Downloading weights");
  expect(Math.round(task.endedAt / MINUTE)).toBe(3);
});

test("a model that died unseen is started again for the next task, and one that stops answering is lost", async () => {
  const host = gpuHost({ models: { a: vllm() } });
  host.task("a", 1);
  await host.finish(MINUTE);
  host.containers.get("a").diesAt = 0;
  const next = host.task("a", 10 * MINUTE);
  await host.clock.run(10_000);
  expect([next.state, loaded(host)]).toEqual(["working", ["a", "a"]]);
  host.containers.get("a").sick = true;
  await host.finish(2 * MINUTE);
  expect(next.failure.message).toContain("stopped answering");
});

test("after a restart, leases hold, nothing is granted blind, and stale containers go", async () => {
  const host = gpuHost({ models: { a: vllm(), b: vllm(), old: vllm({ gpus: [1] }), lost: vllm({ gpus: [2] }) } });
  const running = (gpus) => ({ gpus, readyAt: 0, diesAt: Number.POSITIVE_INFINITY });
  await host.clock.run(1);
  host.containers.set("a", running([0])).set("old", { ...running([1]), outdated: true });
  host.containers.set("removed", running([3]));
  const [kept, voided] = ["a", "lost"].map((pool) => ({ run: pool, pool, arrivedAt: 0 }));
  host.away = true;
  host.boot([kept, voided]);
  const waiting = host.task("b", 1);
  await host.clock.run(10_000);
  expect(waiting.reason).toContain("which models are loaded");
  host.away = false;
  await host.clock.run(10_000);
  expect([waiting.reason, [...host.containers.keys()]]).toEqual([expect.stringContaining("held by a"), ["a"]]);
  expect((await host.modelLoader.checkForFailure(voided)).message).toContain("was lost");
  host.scheduler.release("a");
  await host.finish(MINUTE);
  expect([loaded(host), host.faults]).toEqual([["b"], []]);
});

test("a container that died while no server ran fails no task", async () => {
  const host = gpuHost({ models: { a: vllm() } });
  await host.clock.run(1);
  host.containers.set("a", { gpus: [0], readyAt: 0, diesAt: host.clock.now() + 100 });
  host.containers.get("a").sick = true;
  host.boot();
  const task = host.task("a", 1);
  await host.finish(MINUTE);
  expect([task.state, task.failure, loaded(host)]).toEqual(["done", undefined, ["a"]]);
});
