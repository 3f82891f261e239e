import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pipeline, step, taskOn } from "../support/pipeline.js";
import { commitFiles, fingerprint, git, writeFiles } from "../support/repos.js";

const lines = (first, last) => `${first}\n2\n3\n4\n5\n${last}\n`;
const FILES = { a: lines(1, 6), "dir/b": "b\n" };

async function edit(task) {
  writeFiles(task.workspace, { a: lines("agent", 6) });
  return (await task.collect()).commit;
}

describe("merges_cleanly", () => {
  test("follows the user's HEAD, with no driver run and nothing written", async () => {
    const task = await taskOn({ ...FILES, ".gitattributes": "* merge=spy\n" });
    git(task.repo, "config", "merge.spy.driver", `touch ${task.dir}/ran`);
    const commit = await edit(task);
    commitFiles(task.repo, { a: lines(1, "user") });
    expect((await task.deliver(commit)).merges_cleanly).toBe(true);
    commitFiles(task.repo, { a: lines("user", 6) });
    const state = () => [fingerprint(task.repo), git(task.repo, "count-objects")];
    const before = state();
    expect((await task.deliver(commit)).merges_cleanly).toBe(false);
    expect(state()).toEqual(before);
    expect(existsSync(join(task.dir, "ran"))).toBe(false);
  });

  test("is absent when HEAD is unborn or unrelated", async () => {
    const task = await taskOn(FILES);
    const commit = await edit(task);
    git(task.repo, "switch", "-q", "--orphan", "other");
    expect(await task.deliver(commit)).toEqual({ branch: "agent/task", warnings: [] });
    commitFiles(task.repo, { a: "other\n" });
    expect(await task.deliver(commit)).toEqual({ branch: "agent/task", warnings: [] });
  });

  test("goes by the task's own worktree, also in a shallow SHA-256 clone", async () => {
    const { root, repo, begin } = pipeline();
    const origin = repo(FILES, "--object-format=sha256");
    commitFiles(origin, { c: "c\n" });
    const [clone, linked] = [join(root, "clone"), join(root, "linked")];
    git(root, "clone", "-q", "--depth=1", `file://${origin}`, clone);
    git(clone, "worktree", "add", "-q", linked);
    const task = await begin(linked);
    const commit = await edit(task);
    commitFiles(linked, { a: lines("user", 6) });
    expect((await task.deliver(commit)).merges_cleanly).toBe(false);
    git(clone, "worktree", "remove", linked);
    expect(await task.deliver(commit)).toEqual({ branch: "agent/task", warnings: [] });
  });
});

test("the commits that conflict with each other are found", async () => {
  const { roots, repo, resolve } = pipeline();
  const path = repo(FILES);
  const { repository } = await resolve(path);
  const on = (base, files, ...command) => {
    git(path, "switch", "-q", "--detach", base);
    if (command.length > 0) git(path, ...command);
    commitFiles(path, files);
    return git(path, "rev-parse", "HEAD");
  };
  const conflictsOf = async (commits) => {
    const names = Object.keys(commits);
    const { pairs } = await step("find-conflicts", { roots, repository, commits: Object.values(commits) });
    return pairs.map(([i, j]) => `${names[i]} ${names[j]}`);
  };
  const top = on("main", { a: lines("x", 6) });
  const file = on("main", { new: "file\n" });
  const commits = {
    top,
    gone: "1".repeat(40),
    bottom: on("main", { a: lines(1, "y") }),
    rival: on("main", { a: lines("z", 6) }),
    file,
    folder: on("main", { "new/x": "x\n" }),
    moved: on("main", { note: "moved\n" }, "mv", "dir", "lib"),
    added: on("main", { "dir/c": "c\n" }),
    again: top,
  };
  const before = git(path, "count-objects");
  expect(await conflictsOf(commits)).toEqual(["top rival", "rival again", "file folder", "moved added"]);
  expect(git(path, "count-objects")).toBe(before);
  const later = { file, undone: on(top, { a: FILES.a }), redone: on(top, { a: lines("w", 6) }) };
  expect(await conflictsOf(later)).toEqual(["undone redone"]);
});
