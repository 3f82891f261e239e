import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pipeline, step } from "../support/pipeline.js";
import { addHistory, commitFiles, git, sh } from "../support/repos.js";

const refsOf = (dir) => git(dir, "for-each-ref", "--format=%(refname)").split("\n");
const expectSame = (workspace, path, commands) => {
  for (const command of commands) {
    expect(git(workspace, ...command.split(" ")), command).toBe(git(path, ...command.split(" ")));
  }
};

test.each(["sha1", "sha256"])("git answers as in the user's %s repository, and shows nothing beside", async (hash) => {
  const { repo, begin } = pipeline();
  const path = repo({ large: "x".repeat(2 << 20) }, `--object-format=${hash}`);
  sh(path, "git tag -am One inner; git tag -am Nested v1.0 inner; git tag -d inner; git tag -am Two v2.0");
  sh(path, "git update-ref refs/remotes/origin/main HEAD; git config core.abbrev 9");
  addHistory(path, 300);
  sh(
    path,
    `git tag light HEAD~200; git checkout -qb side HEAD~250; git commit -qm Side --allow-empty
    git checkout -qb feature main; git merge -qm Merge side
    git branch agent/other; git update-ref refs/remotes/origin/agent/other HEAD; git notes add -m SECRET
    git checkout -qb ahead; echo SECRET > secret; git add .; git commit -qm SECRET; git tag -am SECRET v9; git tag v10
    git tag -am SECRET blob HEAD:secret; git tag tree HEAD^{tree}; git checkout -q feature
    echo SECRET > counter; git stash -q; mkdir -p .git/refs/tags; git hash-object --stdin < /dev/null | tr a-f 1 > .git/refs/tags/dangling`,
  );
  commitFiles(path, { large: "small" });
  const { workspace } = await begin(path);
  fs.rmSync(join(path, ".git/refs/tags/dangling"));
  expect(refsOf(workspace)).toEqual([
    ...["refs/heads/agent/task", "refs/heads/feature", "refs/heads/main", "refs/heads/side"],
    ...["refs/remotes/origin/main", "refs/tags/light", "refs/tags/v1.0", "refs/tags/v2.0"],
  ]);
  expectSame(workspace, path, [
    ...["describe", "describe --tags --long --dirty", "describe --match v1*", "rev-parse --is-shallow-repository"],
    ...["merge-base HEAD origin/main", "diff --stat main", "diff --stat origin/main", "log --format=%H -- counter"],
  ]);
  expect(`${sh(workspace, "git cat-file --batch-all-objects --batch | grep -aoE 'SECRET|Nested'")}`).toBe("Nested\n");
});

test("odd ref names arrive as they are, and so do thousands of tags", async () => {
  const { repo, begin } = pipeline();
  const path = repo();
  sh(
    path,
    `for name in $'\\xff\\xa0' 'é$(x);"' --upload-pack=x HEAD; do git update-ref "refs/tags/$name" HEAD; done
    git rev-parse refs/heads/main > '.git/refs/tags/bad..name'; git rev-parse refs/heads/main > $'.git/refs/tags/new\\nline'
    for n in $(seq 2000); do printf 'tag t%s\\nfrom refs/heads/main^0\\ntagger T <t@e> %s +0000\\ndata 0\\n' $n $n; done |
      git fast-import --quiet`,
  );
  const { workspace } = await begin(path, "refs/heads/main");
  expect(refsOf(workspace)).toHaveLength(2006);
  const listing = (dir) => sh(dir, "git for-each-ref refs/tags | cksum; git describe refs/heads/main").toString();
  expect(listing(workspace)).toBe(listing(path));
});

test("the digest follows tags and branches, but not those of tasks", async () => {
  const { repo, resolve } = pipeline();
  const path = repo();
  const after = async (script) => sh(path, script) && (await resolve(path)).refs_digest;
  const first = await after("true");
  expect(await after("git branch agent/one")).toBe(first);
  expect(await after("git tag v1")).not.toBe(first);
  expect(await after("git tag -d v1")).toBe(first);
});

test("a cached copy of a shallow clone is not used once the clone is deepened", async () => {
  const { dir, root, roots, repo, resolve, begin } = pipeline();
  const origin = repo();
  addHistory(origin, 3);
  git(root, "clone", "-q", "--depth=1", `file://${origin}`, "clone");
  const path = join(root, "clone");
  const { base: commit, store } = await begin(path);
  const cached = { commit, objects: store.objects[0], shallow: store.shallow, lfs: {} };
  const { repository } = await resolve(path);
  fs.mkdirSync(join(dir, "into/pack"), { recursive: true });
  const snapshot = () => step("snapshot", { roots, repository, commit, into: join(dir, "into"), cached });
  expect(await snapshot()).toMatchObject({ usedCache: true, shallow: [commit] });
  git(path, "fetch", "-q", "--unshallow");
  expect(await snapshot()).toMatchObject({ usedCache: false, shallow: [] });
});

test("damage far back costs only the older history", async () => {
  const { repo, begin } = pipeline();
  const path = repo();
  const first = git(path, "rev-parse", "HEAD");
  addHistory(path, 60);
  fs.rmSync(join(path, ".git/objects", first.slice(0, 2), first.slice(2)));
  expect(git((await begin(path)).workspace, "rev-list", "--count", "HEAD")).toBe("50");
});
