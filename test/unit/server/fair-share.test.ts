import fc from "fast-check";
import { expect, test } from "vitest";
import { FairSemaphore } from "../../../src/server/scheduler/slot-queue.js";
import { gpuHost, remote, vllm } from "../../support/gpu-host.js";
import { MINUTE } from "../../support/virtual-clock.js";

const user = (share = 1) => ({ uid: 1000, gid: 1000, repos_root: "/r", share });
const users = { alice: user(), bob: user(), carol: user() };
const many = (host, count, model, name) => Array.from({ length: count }, () => host.task(model, MINUTE, name));

test.each([
  ["a model's one slot", { a: remote({ max_agents: 1 }) }, {}, "a"],
  ["a model's four slots", { a: remote() }, {}, "a"],
  ["a local model's slots", { a: vllm() }, {}, "a"],
  ["the host's slots", { a: remote(), b: remote() }, { max_agents: 2 }, "b"],
])("50 tasks that wait for %s delay another user's by one task", async (_, models, limits, model) => {
  const host = gpuHost({ users, models, limits });
  const backlog = many(host, 50, "a", "alice");
  await host.clock.run(MINUTE / 2);
  const single = host.task(model, MINUTE, "bob");
  await host.finish(100 * MINUTE);
  expect(single.grantedAt).toBe(backlog[0].endedAt);
  const starts = backlog.map(({ grantedAt }) => grantedAt);
  expect(starts).toEqual(starts.toSorted((a, b) => a - b));
});

test("a full host serves a line for the sake of a user who stands second in it", async () => {
  const host = gpuHost({ users, models: { a: remote(), b: remote() }, limits: { max_agents: 2 } });
  many(host, 50, "a", "alice");
  await host.clock.run(1);
  host.task("b", MINUTE, "alice");
  await host.clock.run(1);
  const single = host.task("b", MINUTE, "bob");
  await host.finish(100 * MINUTE);
  expect(single.startedAt).toBe(MINUTE);
});

const oneGpu = () => gpuHost({ users, models: { a: vllm(), b: vllm() } });
const loaded = ({ loads }) => loads.map(({ model }) => model).join("");

test.each([0, 20])("a backlog, %i of it on the other model, gives its GPU to another user's task", async (mixed) => {
  const host = oneGpu();
  const backlog = many(host, 50, "a", "alice");
  await host.clock.run(MINUTE / 2);
  many(host, mixed, "b", "alice");
  const single = host.task("b", MINUTE, "bob");
  await host.finish(100 * MINUTE);
  expect(single.grantedAt).toBeLessThan(backlog[4].grantedAt);
  expect([loaded(host), host.faults]).toEqual(["aba", []]);
});

test.each([
  ["its own user's task", 1, "alice"],
  ["another backlog", 5, "bob"],
])("a backlog keeps its GPU from %s", async (_, count, name) => {
  const host = oneGpu();
  many(host, 50, "a", "alice");
  await host.clock.run(MINUTE / 2);
  many(host, count, "b", name);
  await host.finish(100 * MINUTE);
  expect(loaded(host)).toBe("ab");
});

test("a backlog fills its slots between two turns of a user who keeps coming back", async () => {
  const host = oneGpu();
  const backlog = many(host, 50, "a", "alice");
  await host.clock.run(MINUTE / 2);
  for (let turn = 1; turn <= 3; turn++) {
    const single = host.task("b", MINUTE, "bob");
    await host.clock.run(10 * MINUTE, () => single.state === "done");
    expect([single.state, backlog.filter(({ state }) => state === "done").length]).toEqual(["done", 4 * turn]);
    await host.clock.run(1);
  }
});

test("slots go by share while both wait, follow a reload, and none is left idle", async () => {
  const host = gpuHost({ users: { alice: user(3), bob: user() }, models: { a: remote() } });
  const working = (tasks) => tasks.filter(({ state }) => state === "working").length;
  const [alice, bob] = [many(host, 40, "a", "alice"), many(host, 12, "a", "bob")];
  await host.clock.run(2.5 * MINUTE);
  expect([working(alice), working(bob)]).toEqual([3, 1]);
  host.config.users.alice.share = 1;
  await host.clock.run(2 * MINUTE);
  expect([working(alice), working(bob)]).toEqual([2, 2]);
  await host.clock.run(5 * MINUTE);
  expect([working(alice), working(bob)]).toEqual([4, 0]);
});

test("whatever is queued, a user who holds nothing waits for at most one grant to each other user", async () => {
  const arrivals = fc.array(fc.constantFrom("alice", "bob"), { maxLength: 30 });
  const property = fc.asyncProperty(arrivals, fc.integer({ min: 1, max: 4 }), async (names, count) => {
    const slots = new FairSemaphore(count, () => 1);
    const [granted, ends] = [[], []];
    const work = (name) => () => new Promise((end) => granted.push(name) && ends.push(end));
    const all = [...names, "carol"].map((name) => slots.use(name, new AbortController().signal, work(name)));
    for (const _ of all) {
      await new Promise(setImmediate);
      expect(ends.length).toBeLessThanOrEqual(count);
      ends.shift()();
    }
    await Promise.all(all);
    expect(granted.indexOf("carol")).toBeLessThanOrEqual(count + 1);
  });
  await fc.assert(property, { seed: 8, numRuns: 50 });
});
