import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pipeline, step } from "../support/pipeline.js";
import { commitFiles, git } from "../support/repos.js";

const lines = (first, last) => `${first}\n2\n3\n4\n5\n${last}\n`;
const ODD = ":(glob)é*";

/** A repository with two commits on agent/task, and main one commit further in the same file. */
async function diverged() {
  const { repo: makeRepo, roots, resolve } = pipeline();
  const repo = makeRepo({ a: lines(1, 6) });
  git(repo, "switch", "-qc", "agent/task");
  commitFiles(repo, { a: lines("agent", 6) });
  commitFiles(repo, { [ODD]: "new\n" });
  git(repo, "switch", "-q", "main");
  commitFiles(repo, { a: lines(1, "user") });
  const { repository } = await resolve(repo);
  const merged = async (before = Number.MAX_SAFE_INTEGER) =>
    (await step("find-merged", { roots, repository, before })).branches;
  const remove = () =>
    step("delete-branch", { roots, repository, writable: repository.common_dir, branch: "agent/task", force: false });
  return { repo, merged, remove };
}

function squash(repo) {
  git(repo, "merge", "--squash", "agent/task");
  git(repo, "commit", "-m", "Squash");
}

function addToBranch(repo) {
  git(repo, "switch", "-q", "agent/task");
  commitFiles(repo, { more: "more\n" });
  git(repo, "switch", "-q", "main");
}

test.each([
  ["a merge", (repo) => git(repo, "merge", "-m", "Merge", "agent/task")],
  ["a squash", squash],
  ["a squash whose lines were rewritten later", (repo) => [squash(repo), commitFiles(repo, { a: "all new\n" })]],
  ["a rebase", (repo) => git(repo, "cherry-pick", "main..agent/task")],
  [
    "a squash on another branch",
    (repo) => [git(repo, "switch", "-qc", "release"), squash(repo), git(repo, "switch", "-q", "main")],
  ],
])("%s counts as merged", async (_, take) => {
  const { repo, merged, remove } = await diverged();
  take(repo);
  expect(await merged()).toEqual(["agent/task"]);
  expect(await merged(1000)).toEqual([]);
  expect(await remove()).toEqual({ commit: expect.any(String) });
});

test.each([
  ["untouched", () => {}],
  ["taken in part", (repo) => git(repo, "cherry-pick", "agent/task~")],
  ["continued after its squash", (repo) => [squash(repo), addToBranch(repo)]],
  [
    "squashed only onto another agent's",
    (repo) => [git(repo, "switch", "-qc", "agent/other"), squash(repo), git(repo, "switch", "-q", "main")],
  ],
  [
    "in conflict, under a driver that would hide it",
    (repo) => {
      git(repo, "config", "merge.ours.driver", "true");
      commitFiles(repo, { ".gitattributes": "* merge=ours\n", a: lines("other", "user"), [ODD]: "new\n" });
    },
  ],
])("a branch that is %s stays", async (_, change) => {
  const { repo, merged, remove } = await diverged();
  change(repo);
  expect(await merged()).toEqual([]);
  await expect(remove()).rejects.toThrow("is not merged");
});

test.each([
  ["a detached HEAD", ["--detach", "agent/task"]],
  ["another agent's branch", ["-c", "agent/other", "agent/task"]],
])("a branch that is only being looked at through %s is not found as merged", async (_, target) => {
  const { repo, merged } = await diverged();
  git(repo, "switch", "-q", ...target);
  expect(await merged()).toEqual([]);
});

test("a kept workspace counts as edited once a folder of older files is moved into it", async () => {
  const { repo } = pipeline();
  const [dir, other] = [repo({ a: "a\n" }), repo({ "notes/mine": "only here\n" })];
  await new Promise((resolve) => setTimeout(resolve, 30));
  const since = Date.now() - 15;
  expect(await step("edited", { dir, since })).toEqual({ edited: false });
  renameSync(join(other, "notes"), join(dir, "notes"));
  expect(await step("edited", { dir, since })).toEqual({ edited: true });
});

test("a kept workspace counts as edited after a write, and not after a look", async () => {
  const dir = pipeline().repo({ a: "a\n" });
  await new Promise((resolve) => setTimeout(resolve, 20));
  const since = Date.now() - 10;
  git(dir, "status");
  expect(await step("edited", { dir, since })).toEqual({ edited: false });
  await new Promise((resolve) => setTimeout(resolve, 20));
  writeFileSync(join(dir, "é"), "mine\n");
  expect(await step("edited", { dir, since })).toEqual({ edited: true });
});
