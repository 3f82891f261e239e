import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { pipeline } from "../support/pipeline.js";
import { commitFiles, git, writeFiles } from "../support/repos.js";

const bash = (cwd, script) => execFileSync("bash", ["-ec", script], { cwd, encoding: "latin1" });

/** All that an agent can find out about a workspace's files, but for times and inode numbers. */
function everything(workspace) {
  const xattrs =
    "import os\nfor d, a, b in os.walk('.'): [print(p, x) for p in [d] + [d + '/' + n for n in b] for x in os.listxattr(p, follow_symlinks=False)]";
  return bash(
    workspace,
    `find . -printf '%p %y %m %n %l\\n' | sort; find . -type f ! -path ./.git/index -print0 | sort -z | xargs -0 sha1sum
    find . ! -newermt 2020-01-01; python3 -c "${xattrs}"`,
  );
}

test("a reused workspace is the same as a fresh one, whatever was done to it", async () => {
  const { repo, begin } = pipeline();
  const names = "same mode attr linked fifo old keep/deep/kept a/x b/x closed/y gone/z acl/w".split(" ");
  const path = repo({ ...Object.fromEntries(names.map((name) => [name, `${name}\n`])), ".gitignore": "*.log\n" });
  git(path, "submodule", "add", "-q", repo({ inner: "inner\n" }), "sub");
  commitFiles(path, {});
  const task = await begin(path);
  const fresh = everything(task.workspace);
  // Time enough for the files to be older than the index.
  await task.checkout({ reuse: true });
  const kept = fs.statSync(join(task.workspace, "keep/deep/kept")).ino;
  bash(
    task.workspace,
    `cp -p same ../time; echo SAME > same; touch -r ../time same; rm ../time; chmod 4604 mode; ln linked keep/link; touch -d 2001-01-01 old
    python3 -c "import os; [os.setxattr(p, 'user.note', b'x') for p in ('attr', 'acl', '.')]"
    rm fifo; mkfifo fifo; mv a c; mv b a; mv c b; rm -r gone; ln -s keep gone; echo x > x.log; mkdir node_modules; echo x > node_modules/x
    echo edit > sub/inner; echo x > sub/new; git init -q sub; git init -q keep; echo x > .git/hooks; git config a.b c
    mkdir -p $(printf 'long/%.0s' {1..900}); touch $'\\xff\\n'; chmod g+s acl; chmod 0 closed/y closed; chmod 1500 .`,
  );
  await task.checkout({ reuse: true, inBackground: true });
  expect(everything(task.workspace)).toBe(fresh);
  expect(fs.statSync(join(task.workspace, "keep/deep/kept")).ino).toBe(kept);
  expect(fs.readdirSync(task.runDir)).toEqual(["fileless", "index", "submodule-index", "workspace"]);
  expect(await task.finish()).toMatchObject({ changed: [], left_out: [] });
});

const name = fc.constantFrom("a", "b", "-rf", "é *", "x\ny");
const place = fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
const kind = fc.constantFrom("file", "file", "script", "link", "remove", "move", "disguised");
const edits = fc.array(
  fc.record({ kind, path: place, other: place, text: fc.constantFrom("1\n", "2\n", "3\r\n", "\0", "") }),
  { minLength: 4, maxLength: 12 },
);

function apply(dir, list) {
  const stat = (path) => fs.lstatSync(join(dir, path), { throwIfNoEntry: false });
  for (const { kind, path, other, text } of list) {
    const file = join(dir, path);
    for (const { index } of path.matchAll(/\//g)) {
      if (stat(path.slice(0, index))?.isDirectory() === false) fs.rmSync(join(dir, path.slice(0, index)));
    }
    fs.mkdirSync(dirname(file), { recursive: true });
    const before = stat(path);
    if (kind === "disguised" && before?.isFile()) {
      fs.writeFileSync(file, "x".repeat(before.size));
      fs.utimesSync(file, before.atime, before.mtimeMs / 1000);
      continue;
    }
    fs.rmSync(file, { recursive: true, force: true });
    const [top] = other.split("/");
    if (kind === "link") fs.symlinkSync(`${other}.target`, file);
    else if (kind === "move" && stat(top) && top !== path.split("/")[0]) fs.renameSync(join(dir, top), file);
    else if (kind !== "remove") fs.writeFileSync(file, text, { mode: kind === "script" ? 0o755 : 0o644 });
  }
}

/** Each file's mode and content, as git would record them. */
function filesIn(dir, prefix = "") {
  return fs.readdirSync(join(dir, prefix)).flatMap((entry) => {
    const [path, file] = [prefix + entry, join(dir, prefix, entry)];
    const stats = fs.lstatSync(file);
    if (stats.isDirectory()) return path === ".git" ? [] : filesIn(dir, `${path}/`);
    return [
      [path, stats.isSymbolicLink() ? `-> ${fs.readlinkSync(file)}` : `${stats.mode & 0o100} ${fs.readFileSync(file)}`],
    ];
  });
}

test("for random trees and edits, the delivered tree is the files left, on a fresh and on a reused workspace", async () => {
  const property = fc.asyncProperty(edits, edits, edits, async (tree, first, second) => {
    const { dir, repo, begin } = pipeline();
    const path = repo();
    apply(path, tree);
    commitFiles(path, {});
    const task = await begin(path);
    const base = filesIn(path);
    let parent = task.base;
    for (const [n, list] of [first, second].entries()) {
      if (n > 0) await task.checkout({ reuse: true, commit: parent });
      if (n === 0 || parent === task.base) expect(filesIn(task.workspace)).toEqual(base);
      else expect(filesIn(task.workspace)).toEqual(filesIn(join(dir, "agent-0")));
      apply(task.workspace, list);
      writeFiles(task.workspace, { round: `${n}` });
      const left = filesIn(task.workspace);
      const { commit } = await task.collect({ parent });
      const { branch } = await task.deliver(commit, { branch: `agent/task${n}` });
      git(path, "worktree", "add", "-q", "--detach", join(dir, `agent-${n}`), branch);
      fs.rmSync(join(dir, `agent-${n}/.git`));
      expect(filesIn(join(dir, `agent-${n}`))).toEqual(left);
      if (first.length % 2 === 0) parent = commit;
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 10, endOnFailure: true });
}, 120_000);
