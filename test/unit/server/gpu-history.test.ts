import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { GpuHistoryRecorder, readGpuHistory } from "../../../src/server/scheduler/gpu-history.js";
import { Store } from "../../../src/server/store/store.js";
import { gpuHost, ollama, vllm } from "../../support/gpu-host.js";
import { MINUTE } from "../../support/virtual-clock.js";

const seconds = (iso) => Date.parse(iso) / 1000;

function recorded(models) {
  const host = gpuHost({ models, default_model: "a", nextLife: () => ({ loadMs: 10_000, stopMs: 2000 }) });
  const store = new Store(":memory:");
  onTestFinished(() => store.close());
  const { config, clock } = host;
  let life;
  let gpuRecorder;
  /** A recorder's timers die with its server. */
  const record = () => {
    const own = { alive: true };
    const mortal = { now: clock.now, after: (ms, action) => clock.after(ms, () => own.alive && action()) };
    life = own;
    gpuRecorder = new GpuHistoryRecorder({
      config,
      store,
      scheduler: host.scheduler,
      clock: mortal,
      log: pino({ enabled: false }),
    });
  };
  record();
  const history = (caller = { admin: true }, period = undefined) =>
    readGpuHistory(gpuRecorder, { config, calledAt: clock.now(), ...caller }, { period });
  const crash = () => {
    life.alive = false;
    host.supervisor.close();
  };
  const boot = () => {
    host.boot();
    record();
  };
  return { host, store, history, crash, boot, spans: (...args) => history(...args).spans };
}

const brief = ({ state, models, users }) => `${models} ${state} ${users}`.trim();

test("a GPU's history runs without overlap from one model to the next, and hides other users' names", async () => {
  const { host, history, spans } = recorded({ a: vllm(), b: vllm(), c: vllm({ gpus: [1] }) });
  host.task("a", MINUTE, "alice");
  await host.clock.run(5000);
  host.task("b", MINUTE, "bob");
  await host.clock.run(5 * MINUTE);
  expect(history().gpus).toEqual([0, 1]);
  const all = spans();
  expect(all.map(brief)).toEqual([
    "a loading alice",
    "a working alice",
    "a unloading",
    "b loading bob",
    "b working bob",
    "b idle",
  ]);
  expect(seconds(all[1].to) - seconds(all[1].from)).toBe(60);
  expect(all.slice(1).filter((span, index) => span.from < all[index].to)).toEqual([]);
  expect(all.filter(({ ongoing }) => ongoing)).toMatchObject([{ state: "idle", to: history().to }]);
  expect(spans({ admin: false, user: "bob" }).flatMap(({ users }) => users)).toEqual(["bob", "bob"]);
  expect(spans({ admin: true }, "1m")).toMatchObject([{ state: "idle", from: history({}, "1m").from }]);
});

test("an Ollama server's spans name the model in use, and never its address", async () => {
  const { host, spans } = recorded({ a: ollama({ gpus: [0] }), b: ollama({ gpus: [0] }) });
  host.task("b", MINUTE, "bob");
  await host.clock.run(3 * MINUTE);
  expect(spans().map(brief).slice(-2)).toEqual(["b working bob", "b idle"]);
  expect(JSON.stringify(spans())).not.toContain("Ollama");
});

test("after a crash a span ends where it was last seen, and the adopted model begins another", async () => {
  const { host, spans, crash, boot } = recorded({ a: vllm({ idle_timeout: "2h" }) });
  host.task("a", MINUTE);
  await host.clock.run(10 * MINUTE);
  crash();
  await host.clock.run(20 * MINUTE);
  boot();
  await host.clock.run(MINUTE);
  const [before, after] = spans().filter(({ state }) => state === "idle");
  expect(before.ongoing).toBe(false);
  expect(seconds(before.to)).toBeGreaterThanOrEqual(570);
  expect(seconds(before.to)).toBeLessThanOrEqual(600);
  expect(seconds(after.from)).toBeGreaterThanOrEqual(1800);
  expect(after.ongoing).toBe(true);
});

test("a store that cannot be written does not hold up the queue", async () => {
  const { host, store } = recorded({ a: vllm(), b: vllm() });
  const put = vi.spyOn(store.gpuSpans, "put").mockImplementation(() => {
    throw new Error("database or disk is full");
  });
  const tasks = [host.task("a", MINUTE), host.task("b", MINUTE)];
  await host.finish(10 * MINUTE);
  expect(put).toHaveBeenCalled();
  expect(tasks.map(({ state, failure }) => failure ?? state)).toEqual(["done", "done"]);
});
