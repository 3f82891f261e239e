import { expect, onTestFinished, test, vi } from "vitest";
import * as summaries from "../../../src/server/results/result-without-untrusted.js";
import { Store } from "../../../src/server/store/store.js";
import { listActiveTasks } from "../../../src/server/tasks/list-tasks.js";

vi.spyOn(summaries, "resultWithoutUntrusted").mockImplementation((_call, { id }) => {
  const same = { agent: "a", model: "m", repo: "/r", started_at: "", state: "running", phase: "queued" };
  return { handle: id, invocation_id: id, ...same };
});

test("a long queue hides no task at work, and a user counts only their own", () => {
  const store = new Store(":memory:");
  onTestFinished(() => store.close());
  const job = { type: "agent" };
  const add = (id, createdAt, user, phase, state = "running") => {
    store.invocations.put(id, { id, createdAt, user, state, job });
    store.runs.put(id, { id, invocation: id, phase, job, enteredAt: {} });
  };
  add("oldest", 0, "alice", "work");
  for (let place = 1; place <= 300; place++) add(`queued-${place}`, place, "alice", "queued");
  add("newest", 301, "bob", "prepare");
  // A task whose base is being checked is still queued, and one with an attempt at work is not.
  store.runs.put("base", { id: "base", invocation: "queued-1", phase: "work", job: { type: "check" } });
  store.runs.put("rival", { id: "rival", invocation: "oldest", phase: "queued", job });
  add("ended", 302, "bob", "done", "completed");
  const list = (caller) => listActiveTasks({ store, config: { users: {} } }, caller);

  const { tasks, ...counts } = list({ admin: true });
  expect([counts, tasks.length]).toEqual([{ at_work: 2, queued: 300 }, 100]);
  expect(tasks.slice(0, 3).map(({ handle }) => handle)).toEqual(["oldest", "newest", "queued-1"]);
  expect(list({ user: "bob" })).toMatchObject({ at_work: 1, queued: 0, tasks: [{ handle: "newest" }] });
});
