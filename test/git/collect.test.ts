import { existsSync, lstatSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { step, taskOn } from "../support/pipeline.js";
import { commitFiles, git, makeRepo, sh, writeFiles } from "../support/repos.js";

const FILES = { a: "a\n", b: "b\n", "dir/c": "c\n" };
const listOf = ({ left_out }) => left_out.map(({ reason, path }) => `${reason} ${path}`);

describe("the files as they lie become one commit", () => {
  test("with a patch, counts and the same id on every repeat", async () => {
    const task = await taskOn(FILES);
    sh(task.workspace, "echo more >> a; rm b; echo new > dir/d; mkfifo pipe");
    const collected = await task.collect({ message: "Añadir\0 d" });
    expect(collected).toMatchObject({ changes: { files: 3, insertions: 2, deletions: 1 }, truncated: false });
    expect(collected.diff_stat).toMatch(/dir\/d \| 1 \+/);
    expect(await task.collect({ message: "Añadir\0 d" })).toEqual(collected);
    await task.deliver(collected.commit);
    expect(task.patch()).toBe(`${git(task.repo, "diff", "main", "agent/task")}\n`);
    expect(git(task.repo, "log", "-1", "--format=%an <%ae>, %cn <%ce>, %ct %P %s", "agent/task")).toBe(
      `agentbox <agentbox@localhost>, agentbox <agentbox@localhost>, 1700000000 ${task.base} Añadir d`,
    );
  });

  test.each([
    ["own commits and branches", "git switch -qc x; echo 1 > a; git commit -qam x; echo 2 > b", ["M a", "M b"]],
    ["a deleted .git", "rm -rf .git; echo 1 > a", ["M a"]],
    ["a .git that is a link", "rm -rf .git; ln -s dir .git; echo 1 > a", ["M a"]],
    ["a same-size edit with its time restored", "cp -p a t; echo z > a; touch -r t a; rm t", ["M a"]],
    ["a move over a file of the same size", "mv a b", ["D a", "M b"]],
    ["closed files and folders", "echo 1 > a; echo 1 > dir/c; chmod 000 a dir .", ["M a", "M dir/c"]],
    [
      "a file and a folder swapped",
      "rm -r a dir; mkdir a; echo 1 > a/x; echo 2 > dir",
      ["D a", "A a/x", "A dir", "D dir/c"],
    ],
    ["a folder replaced by a link", "mv dir real; ln -s real dir", ["A dir", "D dir/c", "A real/c"]],
    ["an executable bit", "chmod +x a", ["M a"]],
    ["everything deleted", "rm -r a b dir", ["D a", "D b", "D dir/c"]],
  ])("%s", async (_, script, changed) => {
    const task = await taskOn(FILES);
    sh(task.workspace, script);
    expect(await task.finish()).toMatchObject({ changed, left_out: [], warnings: [] });
  });

  test("odd names and a link to the outside", async () => {
    const task = await taskOn({ "old *\n:é": "x" });
    const names = ["a b", "a,b:c", "*", "line\nbreak", "-rf", "é☃", ":(glob)x", '"q"', "back\\slash"];
    writeFiles(task.workspace, Object.fromEntries(names.map((name) => [name, name])));
    writeFileSync(Buffer.from(`${task.workspace}/caf\xe9`, "latin1"), "");
    symlinkSync(task.repo, join(task.workspace, "link"));
    const { changed } = await task.finish();
    expect(changed).toHaveLength(names.length + 2);
    expect(changed).toContain('A "caf\\351"');
    expect(git(task.repo, "ls-tree", "-z", "--name-only", "agent/task").split("\0")).toEqual(
      expect.arrayContaining(names),
    );
    expect(git(task.repo, "show", "agent/task:link")).toBe(task.repo);
  });

  test("nested repositories are plain files, and nothing planted in any of them runs", async () => {
    const task = await taskOn(FILES);
    makeRepo(join(task.workspace, "dir/deep/nested"), { x: "x" });
    sh(task.workspace, "git init -q empty; echo y > empty/y; echo '* filter=spy diff=spy' > .gitattributes");
    const spy = `touch ${task.dir}/ran; cat`;
    for (const repo of [".", "dir/deep/nested", "empty"].map((dir) => join(task.workspace, dir))) {
      for (const key of ["core.fsmonitor", "filter.spy.clean", "diff.spy.textconv"]) git(repo, "config", key, spy);
      sh(repo, `mkdir -p .git/hooks; cd .git/hooks; echo '${spy}' > post-index-change; chmod +x *`);
    }
    const result = await task.finish();
    expect(result.changed).toEqual(["A .gitattributes", "A dir/deep/nested/x", "A empty/y"]);
    expect(listOf(result)).toEqual(["git_dir dir/deep/nested/.git", "git_dir empty/.git"]);
    expect(existsSync(join(task.dir, "ran"))).toBe(false);
  });

  test("a long patch and a long list are cut, and say so", async () => {
    const task = await taskOn(FILES);
    sh(task.workspace, "seq 100000 > big");
    expect(await task.collect({ maxPatchBytes: 1000 })).toMatchObject({
      truncated: true,
      changes: { insertions: 1e5 },
    });
    expect(task.patch()).toHaveLength(1000);
    sh(task.workspace, "rm big; touch {1..150}.pyc; mkfifo pipe");
    const { left_out, truncated } = await task.collect();
    expect([left_out.length, left_out[0].path, truncated, task.patch()]).toEqual([100, "pipe", true, ""]);
  });
});

describe("ignored files", () => {
  test("a tracked one is kept, and its edits are collected", async () => {
    const task = await taskOn({ ".gitignore": "*.log\n", "kept.log": "1", "edited.log": "1" });
    writeFiles(task.workspace, { "edited.log": "2" });
    expect((await task.finish()).changed).toEqual(["M edited.log"]);
  });

  test("new ones are listed, whether a new rule or a built-in one hides them", async () => {
    const task = await taskOn(FILES);
    writeFiles(task.workspace, { ".gitignore": "hidden\n", "new/hidden": "", "new/x": "", "node_modules/m/i.js": "" });
    const result = await task.finish();
    expect(result).toMatchObject({ changed: ["A .gitignore", "A new/x"], warnings: [] });
    expect(listOf(result)).toEqual(["ignored new/hidden", "ignored node_modules/"]);
  });

  test("a folder of them is listed also where it replaces a tracked file", async () => {
    const task = await taskOn({ ...FILES, ".gitignore": "b/\n" });
    sh(task.workspace, "rm a b; mkdir a b .yarn; touch a/x b/x .yarn/{install-state.gz,kept}");
    const result = await task.finish();
    expect(result.changed).toEqual(["A .yarn/kept", "D a", "A a/x", "D b"]);
    expect(listOf(result)).toEqual(["ignored .yarn/install-state.gz", "ignored b/"]);
  });

  test("the rules of a deleted .gitignore still hold at any depth, but a new !rule wins", async () => {
    const task = await taskOn({ ".gitignore": "build/\n*.log\n", "p[1]/.gitignore": "# x\r\n/out\r\n*.o\n!k.o\n" });
    sh(task.workspace, "echo '!want.log' > .gitignore; rm 'p[1]/.gitignore'");
    const files = ["build/x", "a.log", "want.log", "p[1]/out/x", "p[1]/s/out", "p[1]/s/x.o", "p[1]/k.o", "x.o"];
    writeFiles(task.workspace, Object.fromEntries(files.map((name) => [name, name])));
    const added = (await task.finish()).changed.filter((line) => line.startsWith("A "));
    expect(added).toEqual(["A p[1]/k.o", "A p[1]/s/out", "A want.log", "A x.o"]);
  });
});

describe("an odd file is listed, and costs no other edit", () => {
  const badModules = "printf '[submodule \"../x\"]\\npath = x\\nurl = ./x\\n'";
  test.each([
    ["a FIFO", "mkfifo pipe .gitignore", ["special_file .gitignore", "special_file pipe"]],
    ["a sparse file of 2 GB", "truncate -s 2G huge", ["too_large huge"]],
    ["a new Claude Code setting", "mkdir .claude; echo {} > .claude/settings.json", ["agent_config .claude/"]],
    ["a link in that folder's place", "ln -s dir .claude", ["agent_config .claude"]],
    ["a tracked file grown too large", "truncate -s 2M b", ["too_large b"]],
    ["an oversized .gitignore", "truncate -s 2M .gitignore", ["too_large .gitignore"]],
    [
      "a name like .git",
      "mkdir .GIT; touch .GIT/config 'git~1'",
      ["unsafe_for_git .GIT/config", "unsafe_for_git git~1"],
    ],
    ["a name that is .git on macOS", "touch $'.g\\xe2\\x80\\x8cit'", ["unsafe_for_git .g\\u{200c}it"]],
    ["a .gitmodules that escapes", `${badModules} > .gitmodules`, ["unsafe_for_git .gitmodules"]],
    ["the same under an alias", `${badModules} > dir/GITMOD~1`, ["unsafe_for_git dir/GITMOD~1"]],
    ["a .gitmodules that is a link", "ln -s a .gitmodules", ["unsafe_for_git .gitmodules"]],
    ["a .gitmodules that is a folder", "mkdir .gitmodules; touch .gitmodules/x", ["unsafe_for_git .gitmodules/x"]],
    ["an overlong attributes line", "printf '%03000d x\\n' 1 > .gitattributes", ["unsafe_for_git .gitattributes"]],
    ["a name that is not text", "mkfifo $'\\xff\\n\\e'", ["special_file \\xff\\x0a\\x1b"]],
  ])("%s", async (_, script, listed) => {
    const task = await taskOn(FILES);
    sh(task.workspace, `echo edit > a; mkdir .github; echo x > .github/ci; ${script}`);
    const result = await task.finish();
    expect(result.changed).toEqual(["A .github/ci", "M a"]);
    expect(listOf(result)).toEqual(listed);
    expect(result.warnings.map(({ code }) => code)).toEqual(["files_left_out"]);
  });

  test("a FIFO in a tracked file's place", async () => {
    const task = await taskOn(FILES);
    sh(task.workspace, "rm b; mkfifo b");
    const result = await task.finish();
    expect([result.changed, listOf(result)]).toEqual([["D b"], ["special_file b"]]);
  });

  test("folders nested deeper than a path may be long", async () => {
    const task = await taskOn(FILES);
    sh(task.workspace, "echo edit > a; for n in {1..25}; do d=$(printf %0200d $n); mkdir $d; cd $d; done; touch x");
    const result = await task.finish().finally(() => sh(task.workspace, "chmod -R u+rwx .; rm -rf 0*"));
    expect(result).toMatchObject({ changed: ["M a"], left_out: [{ reason: "path_too_long" }] });
  });

  test("a bad edit of .gitmodules keeps the old one, and an old bad one blocks nothing", async () => {
    const task = await taskOn({ ...FILES, ".gitmodules": '[submodule "x"]\nurl = -old\n' });
    sh(task.workspace, `echo edit > a; ${badModules} > .gitmodules`);
    const result = await task.finish();
    expect([result.changed, listOf(result)]).toEqual([["M a"], ["unsafe_for_git .gitmodules"]]);
  });
});

describe("afterwards", () => {
  test("a workspace is handed back without .git, setuid bits or changes behind a link", async () => {
    const task = await taskOn(FILES);
    commitFiles(makeRepo(join(task.workspace, "dir/nested")), {});
    sh(
      task.workspace,
      `chmod 6777 a; mkfifo pipe; touch ../../outside; chmod 4400 ../../outside; ln -s ../../outside link`,
    );
    await step("hand-back", { runDir: task.runDir, uid: process.getuid(), gid: process.getgid() });
    const mode = (...parts) => lstatSync(join(...parts)).mode & 0o7777;
    expect(readdirSync(task.runDir)).toEqual(["workspace"]);
    expect(readdirSync(task.workspace)).toEqual(["a", "b", "dir", "link"]);
    expect(readdirSync(join(task.workspace, "dir/nested"))).toEqual(["README.md"]);
    expect([mode(task.workspace), mode(task.workspace, "a"), mode(task.dir, "outside")]).toEqual([
      0o700, 0o755, 0o4400,
    ]);
  });

  test("emptying a folder follows no link", async () => {
    const task = await taskOn(FILES);
    symlinkSync(task.repo, join(task.workspace, "link"));
    await step("empty", { dirs: [task.runDir] });
    expect([readdirSync(task.runDir), existsSync(join(task.repo, "a"))]).toEqual([[], true]);
  });

  test("a full disk is named as such", async () => {
    const task = await taskOn(FILES);
    writeFiles(task.workspace, { a: "edit" });
    await expect(task.collect({ patchFile: "/dev/full" })).rejects.toMatchObject({ code: "disk_full" });
  });
});
