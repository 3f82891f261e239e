import { appendFileSync, existsSync, mkdirSync, rmSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pipeline, step } from "../support/pipeline.js";
import { chownTree, commitFiles, fingerprint, git, makeRepo, writeFiles } from "../support/repos.js";
import { codesOf } from "../support/warnings.js";

const refusal = (words) => ({ code: "repository_refused", message: expect.stringMatching(words) });

describe("finding a repository", () => {
  test("a subfolder, a symlink and the git folder all lead to the checkout", async () => {
    const { repo, root, resolve } = pipeline();
    const path = repo({ "src/a.txt": "a" });
    symlinkSync(join(path, "src"), join(root, "link"));
    const gitDir = join(path, ".git");
    for (const start of [path, join(path, "src"), join(root, "link"), join(gitDir, "refs")]) {
      expect(await resolve(start)).toMatchObject({
        head: git(path, "rev-parse", "HEAD"),
        head_branch: "refs/heads/main",
        repository: { work_tree: path, git_dir: gitDir, common_dir: gitDir, object_format: "sha1" },
        commit: git(path, "rev-parse", "HEAD"),
        branch_prefix: "agent/",
        warnings: [],
      });
    }
  });

  test("a root that is a symlink works by either name", async () => {
    const { dir, root, repo } = pipeline();
    const path = repo();
    const roots = [{ path: join(dir, "alias"), real: root }];
    for (const start of [path, path.replace(root, roots[0].path)]) {
      expect((await step("resolve", { roots, path: start })).repository.work_tree).toBe(path);
    }
  });

  test("a ref may be a tag, a relative revision or a message search", async () => {
    const { repo, resolve } = pipeline();
    const path = repo();
    const first = git(path, "rev-parse", "HEAD");
    git(path, "tag", "-a", "-m", "one", "v1");
    commitFiles(path, { b: "b" });
    for (const ref of ["v1", "main~1", ":/First"]) expect((await resolve(path, ref)).commit).toBe(first);
  });

  test("a branch named agent changes the prefix", async () => {
    const { repo, resolve } = pipeline();
    const path = repo();
    git(path, "branch", "agent");
    expect((await resolve(path)).branch_prefix).toBe("agent-");
  });
});

describe("refusals", () => {
  test("whatever leads out of the roots", async () => {
    const { dir, root, resolve } = pipeline();
    const outside = makeRepo(join(dir, "outside"));
    symlinkSync(outside, join(root, "link"));
    symlinkSync("../nowhere/at/all", join(root, "dangling"));
    git(outside, "worktree", "add", "-q", join(root, "worktree"));
    git(root, "clone", "-q", "--shared", outside, "borrower");
    git(root, "clone", "-q", "--shared", "borrower", "second-hand");
    mkdirSync(join(root, "linked-git"));
    symlinkSync(join(outside, ".git"), join(root, "linked-git/.git"));
    const names = ["../outside", "link", "dangling/sub", "worktree", "borrower", "second-hand", "linked-git"];
    for (const path of [...names.map((name) => `${root}/${name}`), `${root}-sibling`]) {
      await expect(resolve(path), path).rejects.toMatchObject(refusal(/outside repos_root/));
    }
  });

  test("each other cause has its own sentence", async () => {
    const { root, repo, resolve } = pipeline();
    const [path, damaged] = [repo(), repo()];
    appendFileSync(join(damaged, ".git/config"), "[broken");
    writeFiles(root, { "plain/file": "", "orphan/.git": `gitdir: ${root}/gone\n` });
    symlinkSync("loop", join(root, "loop"));
    git(root, "init", "-q", "unborn");
    const cases = [
      [join(root, "missing"), undefined, /does not exist/],
      [join(root, "loop"), undefined, /does not exist/],
      [join(root, "plain"), undefined, /not in a git repository/],
      [join(root, "plain/file"), undefined, /not a folder/],
      [join(root, "orphan"), undefined, /does not lead to a git repository/],
      [join(root, "unborn"), undefined, /no commit yet/],
      [damaged, undefined, /config is damaged/],
      ...["nope", "^main", "main:README.md", "1".repeat(40)].map((ref) => [path, ref, /no commit named/]),
    ];
    for (const [start, ref, words] of cases) await expect(resolve(start, ref)).rejects.toMatchObject(refusal(words));
  });

  test.runIf(process.getuid() === 0)("someone else's repository, even for root", async () => {
    const { repo, resolve } = pipeline();
    const path = repo();
    chownTree(join(path, ".git"), 4321);
    await expect(resolve(path)).rejects.toMatchObject(refusal(/someone else/));
  });
});

describe("uncommitted changes", () => {
  test.each([
    ["an edit", (path) => writeFiles(path, { a: "changed" }), true],
    ["a new file", (path) => writeFiles(path, { "new/b": "" }), true],
    ["a deletion", (path) => rmSync(join(path, "a")), true],
    ["a staged change", (path) => git(path, "mv", "a", "b"), true],
    ["an ignored file", (path) => writeFiles(path, { "x.log": "", ".git/info/exclude": "own", own: "" }), false],
    ["a touched file", (path) => utimesSync(join(path, "a"), 1, 1), false],
    ["a split index", (path) => git(path, "update-index", "--split-index"), false],
  ])("%s", async (_, change, dirty) => {
    const { repo, resolve } = pipeline();
    const path = repo({ a: "a", ".gitignore": "*.log\n" });
    change(path);
    expect(codesOf(await resolve(path))).toEqual(dirty ? ["uncommitted_changes"] : []);
    expect(codesOf(await resolve(path, "HEAD"))).toEqual([]);
  });

  test("looking runs nothing from the config, and writes nothing", async () => {
    const { dir, repo, resolve } = pipeline();
    const path = repo({ a: "a", ".gitattributes": "* filter=spy\n" });
    const spy = `touch ${dir}/ran; cat`;
    for (const key of ["core.fsmonitor", "filter.spy.clean"]) git(path, "config", key, spy);
    utimesSync(join(path, "a"), 1, 1);
    const before = fingerprint(path);
    expect(codesOf(await resolve(path))).toEqual([]);
    expect(existsSync(join(dir, "ran"))).toBe(false);
    expect(fingerprint(path)).toEqual(before);
    git(path, "status");
    expect(existsSync(join(dir, "ran"))).toBe(true);
  });
});
