import { existsSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pipeline, taskOn } from "../support/pipeline.js";
import { commitFiles, git, makeRepo, writeFiles } from "../support/repos.js";
import { codesOf } from "../support/warnings.js";

const FILES = { "a.txt": "a\n", "docs/b.txt": "b\n" };
const read = (...parts) => readFileSync(join(...parts), "utf8");

function clone(origin, ...flags) {
  git(origin, "config", "uploadpack.allowFilter", "true");
  git(origin, "clone", "-q", ...flags, `${origin}-clone`);
  return `${origin}-clone`;
}

function withSubmodule(origin) {
  const parent = makeRepo(`${origin}-parent`, { "top.txt": "top\n" });
  git(parent, "submodule", "add", "-q", origin, "libs/sub");
  commitFiles(parent, {});
  return parent;
}

describe("kinds of repository", () => {
  test.each([
    ["detached", (origin) => [git(origin, "checkout", "-q", "--detach"), origin][1]],
    ["sparse", (origin) => [git(origin, "sparse-checkout", "set", "--sparse-index", "none"), origin][1]],
    ["bare", (origin) => clone(origin, "--bare", origin)],
    ["borrowing objects", (origin) => clone(origin, "--shared", origin)],
    ["shallow", (origin) => clone(origin, "--depth=1", `file://${origin}`)],
    ["blobless", (origin) => clone(origin, "--filter=blob:none", `file://${origin}`)],
    ["SHA-256", (origin) => makeRepo(`${origin}-256`, FILES, "--object-format=sha256")],
    ["a colon and a quote in its path", (origin) => makeRepo(`${origin}: "é", x`, FILES)],
    ["a submodule", (origin) => join(withSubmodule(origin), "libs/sub")],
    [
      "a linked worktree",
      (origin) => {
        git(origin, "worktree", "add", "-q", `${origin}-linked`);
        commitFiles(origin, { "docs/b.txt": "only on main\n" });
        return `${origin}-linked`;
      },
    ],
  ])("%s", async (_, make) => {
    const { repo, begin, resolve } = pipeline();
    const origin = repo({ "a.txt": "old\n" });
    commitFiles(origin, FILES);
    const path = make(origin);
    expect(codesOf(await resolve(path))).toEqual([]);
    const task = await begin(path);
    expect(task.base).toBe(git(path, "rev-parse", "HEAD"));
    expect(read(task.workspace, "docs/b.txt")).toBe("b\n");
    writeFiles(task.workspace, { "a.txt": "edited\n" });
    const { changed, commit } = await task.finish();
    expect(changed).toEqual(["M a.txt"]);
    git(path, "fsck", "--strict");
    expect(await task.deleteBranch(true)).toEqual({ commit });
  });

  test("files that a blobless, sparse clone lacks are neither shown, deleted nor overwritten", async () => {
    const { repo, begin } = pipeline();
    const origin = repo({ ...FILES, "docs/c.txt": "c\n" });
    const task = await begin(clone(origin, "--filter=blob:none", "--sparse", `file://${origin}`));
    expect(codesOf(task)).toEqual(["missing_files"]);
    expect(existsSync(join(task.workspace, "docs"))).toBe(false);
    writeFiles(task.workspace, { "docs/b.txt": "blind\n", "docs/new.txt": "new\n" });
    expect(await task.finish()).toMatchObject({
      changed: ["A docs/new.txt"],
      left_out: [{ path: "docs/b.txt", reason: "not_checked_out" }],
    });
  });
});

describe("the workspace", () => {
  test("has a working git of its own, which shows the history but no other branch or stash", async () => {
    const { repo, begin } = pipeline();
    const path = repo({ "a.txt": "old\n" });
    commitFiles(path, FILES);
    git(path, "checkout", "-q", "-b", "other");
    commitFiles(path, { "a.txt": "branch secret\n" });
    git(path, "checkout", "-q", "main");
    writeFiles(path, { "a.txt": "stashed secret\n" });
    git(path, "stash");
    const { workspace } = await begin(path);
    expect(git(workspace, "cat-file", "--batch-all-objects", "--batch")).not.toContain("secret");
    expect(git(workspace, "status", "--short", "--branch")).toBe("## agent/task");
    expect(git(workspace, "show", "HEAD~1:a.txt")).toBe("old");
    commitFiles(workspace, { "c.txt": "c" });
    git(workspace, "gc", "-q");
    expect(git(workspace, "log", "--oneline").split("\n")).toHaveLength(3);
  });

  test("is made afresh when a checkout was cut short", async () => {
    const task = await taskOn(FILES);
    writeFiles(task.runDir, { "index.lock": "", "workspace/a.txt": "half", "workspace/stray": "" });
    await task.checkout();
    expect((await task.collect()).commit).toBeUndefined();
  });
});

describe("attributes", () => {
  test("files that were only touched are no change, whatever the attributes", async () => {
    const { repo, begin } = pipeline();
    const files = { "auto.txt": "a\r\n", "text.txt": "b\r\n", "id.txt": "$Id: 1234 $\n", "secret.txt": "s\n" };
    const path = repo(files);
    const rules = "auto.txt text=auto\ntext.txt text\nid.txt ident\nsecret.txt export-ignore\n";
    writeFiles(path, { ".gitattributes": rules });
    const blob = git(path, "hash-object", "-w", ".gitattributes");
    git(path, "update-index", "--add", "--cacheinfo", `100644,${blob},.gitattributes`);
    git(path, "update-ref", "HEAD", git(path, "commit-tree", "-m", "Rules", git(path, "write-tree")));
    const task = await begin(path);
    for (const [name, content] of Object.entries(files)) {
      expect(read(task.workspace, name)).toBe(content);
      utimesSync(join(task.workspace, name), 1, 1);
    }
    expect(await task.finish()).toMatchObject({ changed: [], changes: { files: 0 }, diff_stat: "" });
  });

  test("line-end rules apply to changed files only", async () => {
    const task = await taskOn({ "old.txt": "a\r\n" });
    writeFiles(task.workspace, {
      ".gitattributes": "* text\n*.bat eol=crlf\n",
      "run.bat": "b\r\n",
      "old.txt": "a\r\n",
    });
    expect((await task.finish()).changed).toEqual(["A .gitattributes", "A run.bat"]);
    expect(git(task.repo, "show", "agent/task:run.bat")).toBe("b");
  });

  test("LFS and other filters are not applied, and say so", async () => {
    const task = await taskOn({ ".gitattributes": "*.bin filter=lfs\n*.enc filter=crypt\n" });
    expect(codesOf(task)).toEqual(["filters"]);
    writeFiles(task.workspace, { "new.bin": "raw" });
    expect(codesOf(await task.finish())).toEqual(["unfiltered_files"]);
    expect(git(task.repo, "show", "agent/task:new.bin")).toBe("raw");
  });

  test("cannot hide a text change from the patch", async () => {
    const task = await taskOn({ ".gitattributes": "a -diff\nb binary\n", a: "1\n", b: "1\n", c: "1\n" });
    writeFiles(task.workspace, { ".gitattributes": "* binary\n", a: "in a\n", b: "in b\n", c: "in c\n" });
    expect((await task.collect()).changes).toEqual({ files: 4, insertions: 4, deletions: 5 });
    for (const line of ["+in a", "+in b", "+in c"]) expect(task.patch()).toContain(line);
  });
});

describe("submodules", () => {
  test("a repository put in one's folder, at the recorded commit, runs nothing", async () => {
    const { dir, repo, begin } = pipeline();
    const origin = repo();
    const task = await begin(withSubmodule(origin));
    const sub = join(task.workspace, "libs/sub");
    rmSync(sub, { recursive: true });
    git(dir, "clone", "-q", origin, sub);
    git(sub, "config", "core.fsmonitor", `touch ${dir}/ran; false`);
    writeFiles(task.workspace, { "top.txt": "edited\n" });
    expect((await task.finish()).changed).toEqual(["M top.txt"]);
    expect(existsSync(join(dir, "ran"))).toBe(false);
  });

  const written = [{ path: "libs/sub", reason: "in_submodule" }];
  test.each([
    ["untouched", () => {}, []],
    ["removed", (sub) => rmSync(join(sub, ".."), { recursive: true }), []],
    ["written in", (sub) => writeFiles(sub, { x: "x" }), written],
    ["given another repository", (sub) => makeRepo(sub), [...written, { path: "libs/sub/.git", reason: "git_dir" }]],
    [
      "displaced by a file",
      (sub) => {
        rmSync(join(sub, ".."), { recursive: true });
        writeFiles(join(sub, "../.."), { libs: "file" });
      },
      [{ path: "libs", reason: "in_submodule" }],
    ],
  ])("one that was never fetched and is %s stays as it was", async (_, change, left_out) => {
    const { repo, begin } = pipeline();
    const task = await begin(((parent) => clone(parent, parent))(withSubmodule(repo())));
    expect(codesOf(task)).toEqual(["submodules"]);
    expect(readdirSync(join(task.workspace, "libs/sub"))).toEqual([]);
    change(join(task.workspace, "libs/sub"));
    writeFiles(task.workspace, { "top.txt": "edited\n" });
    expect(await task.finish()).toMatchObject({ changed: ["M top.txt"], left_out });
  });
});
