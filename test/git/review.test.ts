// How `read_review` sorts work whose history has more than one step.
import { afterAll, expect, test, vi } from "vitest";
import { startGitStack } from "../support/git-stack.js";
import { git } from "../support/repos.js";
import { useUploadHost } from "../support/upload-host.js";

vi.setConfig({ testTimeout: 120_000 });

const stack = await startGitStack();
afterAll(() => stack.close());
const host = useUploadHost();
const checks = "test ! -e bad";

/** Its group, and the codes of its reasons. */
async function standing({ handle, batch_id }, on = stack, request = { id: handle ?? batch_id }) {
  const { items } = await on.call("read_review", request);
  const { group, reasons } = items.find(({ id }) => id === (handle ?? batch_id));
  return [group, ...reasons.map(({ code }) => code)].join(" ");
}
const integrate = (tasks, options = {}) =>
  stack.call("integrate_branches", { branches: tasks.map(({ handle }) => handle), ...options });

test("work that is built on unmerged work needs a look, until that is merged, even by a squash", async () => {
  const repo = stack.repo();
  const first = await stack.shell(repo, "mkdir -p .github/workflows; echo 1 > .github/workflows/x.yml", { checks });
  const second = await stack.shell(repo, "echo 1 > b", { checks, base_ref: first.handle });
  expect(await standing(second)).toBe("look unmerged_base");
  git(repo, "merge", "-q", "--squash", first.branch);
  git(repo, "commit", "-qm", "Squashed");
  expect([await standing(first), await standing(second)]).toEqual(["merged", "ready"]);
});

test("a follow-up on merged work is not merged, whether it fails, passes or is thrown away", async () => {
  const repo = stack.repo();
  const task = await stack.shell(repo, "echo 1 > a", { checks });
  git(repo, "merge", "-q", task.branch);
  expect(await standing(task)).toBe("merged");
  await stack.followUp(task, "exit 3");
  expect(await standing(task)).toBe("look not_completed");
  await stack.followUp(task, "echo 1 > b");
  expect(await standing(task)).toBe("ready");
  await stack.call("cleanup_delegation", { handle: task.handle, force: true });
  expect(await standing(task)).toBe("closed");
});

test("what an uploading client has reported holds for that commit alone, and for an integration too", async () => {
  const repo_path = host.repo();
  const report = () => host.client.listDelegations({ repo_path, branches: true });
  const task = await host.shell(repo_path, "echo 1 > a", { checks });
  const batch = await host.client.integrateBranches({ repo_path, branches: [task.handle] });
  const both = async () => [await standing(task, host.stack), await standing(batch, host.stack)];
  expect(await both()).toEqual(["included", "ready"]);
  git(repo_path, "merge", "-q", batch.integration.branch);
  await report();
  expect(await both()).toEqual(["merged", "merged"]);
  await host.followUp(task, "echo 1 > bad");
  expect(await both()).toEqual(["failed not_completed", "merged"]);
  await report();
  expect(await both()).toEqual(["failed not_completed", "merged"]);
});

test("an integration stands for its tasks only while it passes and has their latest work", async () => {
  const repo_path = stack.repo();
  const [a, b] = [
    await stack.shell(repo_path, "echo 1 > a", { checks }),
    await stack.shell(repo_path, "echo 1 > b", { checks }),
  ];
  const batch = await integrate([a, b]);
  await stack.followUp(a, "echo 2 > later");
  expect([await standing(batch), await standing(a), await standing(b)]).toEqual(["look outdated", "ready", "included"]);
  await stack.call("run_checks", { repo_path, branch: batch.integration.branch, command: "false" });
  expect([await standing(batch), await standing(b)]).toEqual(["failed checks_failed", "ready"]);
});

test("an integration that made no branch has failed, until its tasks are cleaned up", async () => {
  const task = await stack.shell(stack.repo(), "echo 1 > bad");
  const batch = await integrate([task], { checks });
  expect(await standing(batch)).toBe("failed not_completed");
  await stack.call("cleanup_delegation", { handle: task.handle, force: true });
  expect(await standing(batch)).toBe("closed");
});

test("a conflict is found with a task that is too old to be shown", async () => {
  const repo = stack.repo();
  await stack.shell(repo, "echo old > README.md", { checks });
  await stack.shell(stack.repo(), "true");
  const task = await stack.shell(repo, "echo new > README.md", { checks });
  expect(await standing(task, stack, { limit: 2 })).toBe("look conflicts_with_others");
});

test("work on another branch stays a reason after a follow-up, and work that was undone is not ready", async () => {
  const side =
    "git switch -qc side; echo 1 > s; git add s; git -c user.name=a -c user.email=a@b commit -qm S; git switch -q -";
  const task = await stack.shell(stack.repo(), `${side}; echo 1 > a`, { checks });
  await stack.followUp(task, "rm a");
  expect(await standing(task)).toBe("look no_changes extra_work");
  const [item] = (await stack.call("read_review", { id: task.handle })).items;
  expect(item.extra_branches).toEqual([`${task.branch}-extra`]);
});
