import { describe, expect, test } from "vitest";
import { compileGlob } from "../../../src/helper/workspace/glob.js";
import { taskOn } from "../../support/pipeline.js";
import { git, sh, writeFiles } from "../../support/repos.js";

const FILES = { a: "a\n", "tests/one.js": "one\n", "tests/deep/two.js": "two\n" };

describe("globs", () => {
  test.each([
    ["tests/**", ["tests/a", "tests/b/c"], ["tests", "x/tests/a", "tests2/a"]],
    ["tests/", ["tests/a", "x/tests/b/c"], ["tests", "mytests/a"]],
    ["tests", ["tests", "tests/a", "x/tests/a"], ["tests.js", "mytests/a"]],
    ["./tests", ["tests", "tests/a"], ["x/tests/a"]],
    ["/tests//./unit/", ["tests/unit/a"], ["x/tests/unit/a"]],
    ["*.test.js", ["a.test.js", ".a/b/.c.test.js", "a\nb.test.js"], ["a.test.jsx", "a-test.js"]],
    ["**/test_*.py", ["test_a.py", "a/b/test_.py"], ["mytest_a.py", "test_a/b.py"]],
    ["src/*.spec.{ts,js}", ["src/a.spec.ts", "src/a.spec.js"], ["src/b/a.spec.ts", "x/src/a.spec.ts", "src/a.spec.c"]],
    ["a/**/b", ["a/b", "a/x/y/b/c"], ["a/xb"]],
    ["src/**.js", ["src/a.js", "src/a/b.js"], ["a.js"]],
    ["{a,b{c,d/e}}/?", ["a/é", "bc/1", "bd/e/1"], ["b/1", "a/12"]],
    ["v[0-9][!a]", ["v1b"], ["v1a", "vxb", "v1/"]],
    ["app/[id]/x", ["app/[id]/x"], ["app/id/x"]],
    ["{{name}}/a{b,\\*[", ["{{name}}/a{b,*["], ["name/ab"]],
    ["caf\u00e9", ["cafe\u0301/a"], ["cafe"]],
    [".", ["a", "b/c"], []],
    ["**", ["a", "b/c"], []],
    ["./**", ["a", "b/c"], []],
  ])("%s", (glob, matched, others) => {
    expect([...matched, ...others].filter(compileGlob(glob))).toEqual(matched);
  });

  test("that would make a backtracking matcher run for ever", () => {
    for (const glob of [`${"*a".repeat(60)}b`, `${"{a,a}".repeat(39)}b`, `${"**/".repeat(60)}b`])
      expect([`${"a".repeat(250)}`, "a/".repeat(1500)].filter(compileGlob(glob))).toEqual([]);
  });
});

describe("protect", () => {
  const both = ["tests/deep/two.js", "tests/one.js"];
  test.each([
    ["an edit and a mode", "echo x > tests/one.js; chmod +x tests/deep/two.js", both, []],
    ["a deletion and a new file", "rm tests/one.js; echo x > tests/new", ["tests/new", "tests/one.js"], []],
    ["the folder swapped for a file", "rm -r tests; echo x > tests", ["tests", ...both], []],
    ["the folder swapped for a link", "rm -r tests; ln -s . tests", ["tests", ...both], []],
    [
      "a file swapped for a folder",
      "cd tests; rm one.js; mkdir one.js; echo x > one.js/y",
      ["tests/one.js", "tests/one.js/y"],
      [],
    ],
    ["a rename", "mv tests/one.js b", ["tests/one.js"], ["A b"]],
    [
      "new rules for git",
      "echo tests > .gitignore; echo '* text -diff' > .gitattributes; printf 'x\\r\\n' > tests/one.js",
      ["tests/one.js"],
      ["A .gitattributes", "A .gitignore"],
    ],
  ])("undoes %s", async (_, script, paths, added) => {
    const task = await taskOn(FILES);
    sh(task.workspace, `echo more >> a; ${script}`);
    const result = await task.finish({ protect: ["tests/**"] });
    expect(result.changed.sort()).toEqual([...added, "M a"]);
    expect(result).toMatchObject({ flags: [{ code: "protected_restored", count: paths.length, paths }], warnings: [] });
  });

  test("makes no commit of protected changes alone, and names a glob that matches nothing", async () => {
    const task = await taskOn(FILES);
    sh(task.workspace, "rm -r tests; ln -s . tests; ln -s . spec");
    const result = await task.collect({ protect: ["*.js", "spec/"] });
    expect(result).toMatchObject({ commit: undefined, changes: { files: 0 }, flags: [{ count: 4 }] });
    expect(result.warnings).toEqual([{ code: "protect_unmatched", message: expect.stringContaining(`'s "spec/";`) }]);
  });
});

test("a later round is described, and protected, from where the first began", async () => {
  const task = await taskOn(FILES);
  writeFiles(task.workspace, { a: "1\n", "tests/one.js": "" });
  const first = await task.collect();
  expect(first.flags).toEqual([{ code: "tests_edited", count: 1, paths: ["tests/one.js"] }]);
  const second = await task.startRun(first.commit);
  expect(await second.collect({ since: task.base })).toEqual({ ...first, commit: undefined });
  expect(second.patch()).toBe(task.patch());

  const { commit, changes } = await second.collect({ since: task.base, protect: ["tests"] });
  expect(changes.files).toBe(1);
  await task.deliver(commit);
  expect(git(task.repo, "rev-parse", "agent/task^")).toBe(first.commit);
  expect(git(task.repo, "diff", "--name-only", "main", "agent/task")).toBe("a");

  writeFiles(second.workspace, FILES);
  const reverted = await second.collect({ since: task.base });
  expect(reverted).toMatchObject({ commit: expect.any(String), changes: { files: 0 }, flags: [] });
});
