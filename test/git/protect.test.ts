import { describe, expect, test } from "vitest";
import { taskOn } from "../support/pipeline.js";
import { git, sh, writeFiles } from "../support/repos.js";

const FILES = { a: "a\n", "tests/one.js": "one\n", "tests/deep/two.js": "two\n" };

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
