import { afterAll, expect, test } from "vitest";
import { startMemoryStack, until } from "../../support/memory-stack.js";

const models = { single: { backend: "script", script: "turns.yaml", max_agents: 1 } };
const stack = await startMemoryStack({ config: { models } });
afterAll(() => stack.close());
const repo = stack.repo();

const singleModel = async () => (await stack.call("list_models")).models.single;

async function takeTheOnlySlot() {
  const agent = ({ print, untilReleased }) => {
    print("up\n");
    return untilReleased();
  };
  const task = await stack.shell(repo, agent, { model: "single", wait: "0" });
  await until(() => stack.stdoutOf(task));
  return task;
}

test("max_agents queues a task, and a wait that expires leaves the work going", async () => {
  const first = await takeTheOnlySlot();
  const second = await stack.shell(repo, ({ write }) => write("two", "2\n"), { model: "single", wait: "0.05s" });
  expect(second).toMatchObject({ state: "running", phase: "queued", condition_met: false });
  const { invocation_id } = second;
  await until(async () => (await singleModel()).queue === 1);
  expect((await stack.call("dispatch_inspect", { invocation_id })).wait_reason).toContain("number 1 in line");
  expect(await singleModel()).toMatchObject({ slots: { used: 1, total: 1 }, queue: 1 });
  await expect(stack.call("cleanup_delegation", { repo_path: repo, branch: `agent/${first.handle}` })).rejects.toThrow(
    /still running/,
  );

  stack.release(first);
  const result = await stack.call("dispatch_wait", { invocation_id });
  expect(result).toMatchObject({ state: "completed", condition_met: true, changes: { files: 1 } });
  expect(result.timings.wait_seconds).toBeGreaterThan(0.045);
  expect(await singleModel()).toMatchObject({ slots: { used: 0 }, queue: 0 });
});

test("a queued task is cancelled without running, and a cancel can be repeated", async () => {
  const cancel = ({ handle }) => stack.call("dispatch_cancel", { handle });
  const task = await takeTheOnlySlot();
  const queued = await stack.shell(repo, ({ write }) => write("never", ""), { model: "single", wait: "0" });
  await until(async () => (await singleModel()).queue === 1);
  expect(await cancel(queued)).toMatchObject({
    state: "cancelled",
    termination_confirmed: true,
    timings: { run_seconds: 0 },
  });

  const result = await cancel(task);
  expect(await cancel(task)).toEqual(result);
  expect([task, queued].flatMap(stack.linesOf).map(({ state }) => state)).toEqual(["cancelled", "cancelled"]);
  expect(await singleModel()).toMatchObject({ slots: { used: 0 }, queue: 0 });
});
