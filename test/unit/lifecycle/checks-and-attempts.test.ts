import { afterAll, expect, test } from "vitest";
import { startMemoryStack, until } from "../../support/memory-stack.js";

const models = { other: { backend: "script", script: "turns.yaml" } };
const stack = await startMemoryStack({ config: { models } });
afterAll(() => stack.close());

test("checks come from the user's commit, a failure still delivers, and the base is checked once", async () => {
  const checks = stack.command(({ read }) => (read("broken") ? 1 : 0));
  const repo = stack.repo({ ".agentbox.yaml": `checks: ${checks}\n` });
  const sandboxCounts = [];
  for (const name of ["broken", "fine"]) {
    const before = stack.executor.started.length;
    const result = await stack.shell(repo, ({ write }) => {
      write(name, "1\n");
      write(".agentbox.yaml", 'checks: "true"\n');
    });
    expect(result.checks).toMatchObject({ passed: name === "fine", base_passed: true });
    expect(stack.files(repo, result.branch)).toHaveProperty(name);
    sandboxCounts.push(stack.executor.started.length - before);
  }
  expect(sandboxCounts).toEqual([3, 2]);
});

test("first_pass cancels the other attempts, and a cancel ends them all with the work so far", async () => {
  const checks = stack.command(({ read }) => (read("answer") === "right" ? 0 : 1));
  const repo = stack.repo({ ".agentbox.yaml": `checks: ${checks}\n` });
  const slow = ({ write, print, untilReleased }) => {
    write("answer", "wrong");
    print("up\n");
    return untilReleased();
  };
  const quickOnOther = (sandbox) => (sandbox.spec.model === "other" ? sandbox.write("answer", "right") : slow(sandbox));
  const attempts = [{ model: "smoke" }, { model: "other" }];
  const first = await stack.shell(repo, quickOnOther, { attempts, first_pass: true });
  expect(first).toMatchObject({ state: "completed", model: "other", runs: [{ cancelled: true }, { chosen: true }] });

  const task = await stack.shell(repo, slow, { attempts: 2, repair: 1, wait: "0" });
  await until(() => task.runs.every((run) => stack.stdoutOf({ runs: [run] })));
  const cancelled = await stack.call("dispatch_cancel", { handle: task.handle });
  expect(cancelled).toMatchObject({ state: "cancelled", runs: [{ cancelled: true }, { cancelled: true }] });
  expect(stack.files(repo, cancelled.branch).answer).toBe("wrong");
  await expect.poll(stack.leftovers, { timeout: 20_000, interval: 5 }).toEqual([]);
});
