import { expect, onTestFinished, test } from "vitest";
import { NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { Store } from "../../../src/server/store/store.js";
import { TaskEvents } from "../../../src/server/task-events.js";
import { listActiveTasks } from "../../../src/server/tasks/list-tasks.js";

test("a long queue hides no task at work, and a user counts only their own", () => {
  const store = new Store(":memory:");
  onTestFinished(() => store.close());
  const job = { type: "agent", agent: "a", model: "m" };
  const task = { job, calledAt: 0, repository: { work_tree: "/r" }, warnings: [] };
  const run = { job, enteredAt: {}, usage: NO_USAGE };
  const add = (id, createdAt, user, phase, state = "running") => {
    store.invocations.put(id, { ...task, id, handle: id, createdAt, user, state });
    store.runs.put(id, { ...run, id, invocation: id, phase });
  };
  add("oldest", 0, "alice", "work");
  for (let place = 1; place <= 300; place++) add(`queued-${place}`, place, "alice", "queued");
  add("newest", 301, "bob", "prepare");
  // A task whose base is being checked is still queued, and one with an attempt at work is not.
  store.runs.put("base", { ...run, id: "base", invocation: "queued-1", phase: "work", job: { type: "check" } });
  store.runs.put("rival", { ...run, id: "rival", invocation: "oldest", phase: "queued" });
  add("ended", 302, "bob", "done", "completed");
  const list = (caller) =>
    listActiveTasks({ store, events: new TaskEvents(), config: { users: {}, models: {} } }, caller);

  const { tasks, ...counts } = list({ admin: true });
  expect([counts, tasks.length]).toEqual([{ at_work: 2, queued: 300 }, 100]);
  expect(tasks.slice(0, 3).map(({ handle }) => handle)).toEqual(["oldest", "newest", "queued-1"]);
  expect(list({ user: "bob" })).toMatchObject({ at_work: 1, queued: 0, tasks: [{ handle: "newest" }] });
});
