import { afterAll, expect, test } from "vitest";
import { startMemoryStack } from "../../support/memory-stack.js";

const stack = await startMemoryStack();
afterAll(() => stack.close());

const expectNoLeftovers = () => expect.poll(stack.leftovers, { timeout: 10_000 }).toEqual([]);
const startsOf = ({ runs }) => stack.executor.started.filter(({ run }) => run === runs[0].run_id).length;

async function dispatchUntilWorking(repo, program) {
  const task = await stack.shell(repo, program, { wait: "0" });
  await expect.poll(() => stack.stdoutOf(task), { timeout: 10_000 }).toBe("working\n");
  return task;
}

test("a task is set up, asks the model, is checked and gets a branch", async () => {
  const setup = stack.command(({ write }) => write("installed", "library\n"));
  const repo = stack.repo({ ".agentbox.yaml": `setup: ${setup}\n` });
  const checks = stack.command(({ read }) => (read("a.txt") === "library\n" ? 0 : 1));
  const agent = async ({ read, write, print, callGateway }) => {
    write("a.txt", read("installed"));
    print(JSON.parse((await callGateway()).body).content[0].text);
  };
  const result = await stack.shell(repo, agent, { checks });
  expect(result).toMatchObject({
    state: "completed",
    checks: { passed: true },
    usage: { requests: 1 },
    untrusted: { report: "Done." },
  });
  expect(Object.keys(stack.files(repo, result.branch))).toEqual([".agentbox.yaml", "a.txt"]);
  expect(stack.linesOf(result)).toMatchObject([{ state: "completed", commit: result.commit }]);
  await expectNoLeftovers();
});

test("a working agent outlives a restart of each service", async () => {
  const repo = stack.repo();
  const task = await dispatchUntilWorking(repo, async ({ print, untilReleased, write, callGateway }) => {
    print("working\n");
    await untilReleased();
    write("status", `${(await callGateway()).status}`);
  });
  for (const name of ["launcher", "gateway", "server"]) await stack.restart(name);
  stack.release(task);
  const result = await stack.call("dispatch_wait", { handle: task.handle });
  expect([result.state, stack.files(repo, result.branch).status, startsOf(task)]).toEqual(["completed", "200", 1]);
  await expectNoLeftovers();
});

test("a cancelled task's files reach its branch", async () => {
  const repo = stack.repo();
  const { handle } = await dispatchUntilWorking(repo, ({ write, print, untilReleased }) => {
    write("draft", "half\n");
    print("working\n");
    return untilReleased();
  });
  await stack.call("dispatch_cancel", { handle });
  const result = await stack.call("dispatch_wait", { handle });
  expect([result.state, stack.files(repo, result.branch).draft]).toEqual(["cancelled", "half\n"]);
  await expectNoLeftovers();
});

test.each(["before", "after"])("no step is lost or done twice when the engine fails %s each call", async (moment) => {
  const methods = ["snapshot", "prepare", "start", "wait", "removeSandbox", "collect", "deliver", "remove"];
  for (const method of methods) stack.failOnce(method, moment);
  const repo = stack.repo();
  const result = await stack.shell(repo, ({ write }) => write("a.txt", "a\n"));
  expect([result.state, result.warnings, startsOf(result)]).toEqual(["completed", [], 1]);
  expect(Object.keys(stack.repositories.branches(repo))).toEqual(["main", result.branch]);
  expect(stack.repositories.history(result.commit)).toHaveLength(2);
  expect(stack.linesOf(result)).toHaveLength(1);
  await expectNoLeftovers();
});
