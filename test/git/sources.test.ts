import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pipeline } from "../support/pipeline.js";
import { addHistory, commitFiles, fingerprint, git, makeRepo, writeFiles } from "../support/repos.js";
import { codesOf } from "../support/warnings.js";

const read = (...parts) => fs.readFileSync(join(...parts), "utf8");

/** The pointer of an LFS file, whose content is put where Git LFS keeps it. */
function lfsFile(repo, content) {
  const oid = createHash("sha256").update(content).digest("hex");
  if (repo) writeFiles(repo, { [`.git/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`]: content });
  return `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${content.length}\n`;
}

test("history is whole, and lacks only large old files", async () => {
  const { repo, begin } = pipeline();
  const path = repo();
  addHistory(path, 60);
  commitFiles(path, { large: "x".repeat(2 << 20) });
  commitFiles(path, { large: "small" });
  const { workspace } = await begin(path);
  expect(git(workspace, "log", "--format=%H")).toBe(git(path, "log", "--format=%H"));
  expect(git(workspace, "show", "HEAD~49:counter")).toBe("12");
  expect(() => git(workspace, "cat-file", "-e", "HEAD~1:large")).toThrow();
});

test("submodules have their files at any depth, and what is changed in them is listed", async () => {
  const { repo, begin } = pipeline();
  const [path, middle] = [repo(), repo({ same: "same\n", edited: "1\n", deleted: "", ".gitignore": "*.o\n" })];
  git(middle, "submodule", "add", "-q", repo({ leaf: "leaf\n" }), "inner");
  commitFiles(middle, {});
  git(path, "submodule", "add", "-q", "--name", "named", middle, "libs/sub");
  git(path, "submodule", "update", "-q", "--init", "--recursive");
  commitFiles(path, {});
  git(path, "submodule", "deinit", "-q", "-f", "libs/sub");
  const task = await begin(path);
  const sub = join(task.workspace, "libs/sub");
  expect([codesOf(task), read(sub, "same"), read(sub, "inner/leaf")]).toEqual([[], "same\n", "leaf\n"]);
  expect(git(task.workspace, "status", "--short")).toBe("");
  expect(await task.collect()).toMatchObject({ commit: undefined, left_out: [] });

  writeFiles(sub, { same: "same\n", edited: "2\n", "inner/new": "", "built.o": "", "../../README.md": "edited" });
  fs.rmSync(join(sub, "deleted"));
  expect(await task.finish()).toMatchObject({
    changed: ["M README.md"],
    left_out: ["deleted", "edited", "inner/new"].map((name) => ({ path: `libs/sub/${name}`, reason: "in_submodule" })),
  });
});

test("LFS files that the user has are there, stay pointers while unchanged, and are committed whole once edited", async () => {
  const { repo, begin } = pipeline();
  const path = repo({ ".gitattributes": "*.bin filter=lfs -text\n" });
  const local = Object.fromEntries(
    ["same", "moved", "edited"].map((name) => [`${name}.bin`, lfsFile(path, `${name}\0\r\n`)]),
  );
  const remote = lfsFile(undefined, "never fetched");
  commitFiles(path, { ...local, "remote.bin": remote });
  const task = await begin(path);
  const { workspace } = task;
  expect([codesOf(task), read(workspace, "same.bin"), read(workspace, "remote.bin")]).toEqual([
    ["lfs"],
    "same\0\r\n",
    remote,
  ]);
  expect(git(workspace, "status", "--short")).toBe("");
  writeFiles(workspace, { "same.bin": "same\0\r\n" });
  expect(await task.collect()).toMatchObject({ commit: undefined, warnings: [] });

  fs.renameSync(join(workspace, "moved.bin"), join(workspace, "new.bin"));
  writeFiles(workspace, { "edited.bin": "other\0\r\n", "copy.dat": "same\0\r\n" });
  const result = await task.finish();
  expect(result.changed).toEqual(["A copy.dat", "M edited.bin", "D moved.bin", "A new.bin"]);
  expect(codesOf(result)).toEqual(["unfiltered_files"]);
  const delivered = ["new.bin", "edited.bin", "copy.dat"].map((name) => `${git(path, "show", `agent/task:${name}`)}\n`);
  expect(delivered).toEqual([local["moved.bin"], "other\0\r\n", "same\0\r\n"]);
  await task.checkout({ reuse: true, commit: result.commit });
  expect(["same.bin", "new.bin"].map((name) => read(workspace, name))).toEqual(["same\0\r\n", "moved\0\r\n"]);
});

describe("uncommitted changes", () => {
  test("become a commit beneath the agent's, and the checkout is neither changed nor obeyed", async () => {
    const { dir, repo, begin } = pipeline();
    const rules = { ".gitignore": "*.env\n", ".gitattributes": "*.enc filter=spy\n" };
    const path = repo({ ...rules, edited: "1", deleted: "", swapped: "", "key.enc": "stored" });
    git(path, "update-index", "--split-index");
    writeFiles(path, { staged: "staged" });
    git(path, "add", "staged");
    for (const name of ["deleted", "swapped"]) fs.rmSync(join(path, name));
    writeFiles(path, {
      edited: "2",
      "swapped/new": "",
      "a.env": "secret",
      "key.enc": "plain",
      large: Buffer.alloc(2 << 20),
    });
    makeRepo(join(path, "nested"));
    for (const key of ["core.fsmonitor", "filter.spy.clean"]) git(path, "config", key, `touch ${dir}/ran; cat`);
    const before = fingerprint(path);
    const task = await begin(path, undefined, { uncommitted: true });
    expect(task.warnings.at(-1)).toEqual({ code: "uncommitted_left_out", message: expect.stringMatching(/^3 /) });
    expect([read(task.workspace, "edited"), read(task.workspace, "key.enc")]).toEqual(["2", "stored"]);
    writeFiles(task.workspace, { edited: "3" });
    await task.deliver((await task.collect()).commit);
    expect([fingerprint(path), fs.existsSync(join(dir, "ran"))]).toEqual([before, false]);
    const changes = (from, to) => git(path, "diff-tree", "-r", "--name-status", from, to).replace(/\s/g, " ");
    expect(changes("main", "agent/task~")).toBe("D deleted M edited A staged D swapped A swapped/new");
    expect(changes("agent/task~", "agent/task")).toBe("M edited");
  });

  test("make no commit if there are none, and a bare repository is refused", async () => {
    const { repo, begin } = pipeline();
    const path = repo();
    expect((await begin(path, undefined, { uncommitted: true })).base).toBe(git(path, "rev-parse", "HEAD"));
    git(path, "clone", "-q", "--bare", path, `${path}.git`);
    await expect(begin(`${path}.git`, undefined, { uncommitted: true })).rejects.toThrow(/no working tree/);
  });
});
