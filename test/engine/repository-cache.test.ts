import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { lastingLeftovers } from "../support/leftovers.js";
import { addHistory, chownTree, commitFiles, git, makeRepo, sh, writeFiles } from "../support/repos.js";
import { startStack, until } from "../support/stack.js";

// Not as root, who may link and write any file.
const uid = process.getuid() === 0 ? 4321 : undefined;
const stack = await startStack({ uid });
afterAll(() => stack.close());

const cacheDir = join(stack.dataDir, "launcher/repositories");
const idle = () => fs.readdirSync(cacheDir).filter((name) => fs.existsSync(join(cacheDir, name, "data/workspace")));
const own = (repo) => uid && chownTree(repo, uid);
const files = Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`src/${n % 6}/${n}.txt`, `${n}\n`]));

/** Runs a task, waits until its workspace is released, and gives what it printed and the helpers that it took. */
async function task(repo, script, options = {}) {
  const since = `${Date.now() / 1000}`;
  const result = await stack.shell(repo, `set -e; ${script}`, options);
  expect(result.state, JSON.stringify(result)).toBe("completed");
  const filters = [`label=agentbox.instance=${stack.dataDir}`, "label=agentbox.role=helper", "event=create"];
  const window = ["--since", since, "--until", `${Date.parse(result.completed_at) / 1000}`];
  const format = '--format={{index .Actor.Attributes "agentbox.step"}}';
  const events = execFileSync("docker", ["events", ...window, ...filters.map((one) => `--filter=${one}`), format]);
  const printed = stack.stdoutOf(result);
  expect(await lastingLeftovers(stack)).toEqual([]);
  return { ...result, printed, steps: `${events}`.trim().split("\n") };
}

test("a later task needs no copy and no checkout, sees nothing of an earlier one, and outlives the cache", async () => {
  const oid = createHash("sha256").update("large\n").digest("hex");
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize 6\n`;
  const repo = stack.repo({ ...files, ".gitattributes": "*.bin filter=lfs\n", "a.bin": pointer });
  writeFiles(repo, { [`.git/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`]: "large\n" });
  git(repo, "submodule", "add", "-q", makeRepo(join(stack.dir, "library"), { inner: "in the submodule\n" }), "sub");
  commitFiles(repo, {});
  own(repo);
  const look =
    "find . -printf '%p %y %m %n %U\\n' | sort; cat a.bin sub/inner src/*/*; git status --short; git log --oneline";
  const spoil =
    "echo MARK-$((6*7)) | tee new sub/inner src/1/1.txt .git/MARK >/dev/null; mkfifo src/2/p; chmod 0 src/3 src/4/4.txt .";
  const first = await task(repo, `${look}; ${spoil}`);
  expect(first.printed).toContain("large\nin the submodule\n");
  const second = await task(repo, `${look}; git branch --show-current > branch`);
  expect(second.steps).toEqual(["resolve", "collect", "deliver"]);
  expect(second.printed).toBe(first.printed);
  expect(git(repo, "show", `${second.branch}:branch`)).toBe(second.branch);
  expect(git(repo, "diff", "--name-only", "main", second.branch)).toBe("branch");

  const stacked = await task(repo, "cat new; echo more > more", { base_ref: first.branch });
  expect([stacked.printed, git(repo, "rev-parse", `${stacked.branch}~`)]).toEqual(["MARK-42\n", first.commit]);
  commitFiles(repo, { "src/1/1.txt": "newer\n" });
  own(repo);
  const marks = "cat src/1/1.txt; git cat-file --batch-all-objects --batch | grep -ac MARK- || true";
  expect((await task(repo, marks)).printed).toBe("newer\n0\n");

  await stack.call("cleanup_delegation", { repo_path: repo, branch: first.branch, force: true });
  expect(idle()).toHaveLength(1);
  const traces = spawnSync("grep", ["-rlE", `MARK-42|${first.handle}`, cacheDir], { encoding: "utf8" });
  expect(traces.stdout).toBe("");

  // As eviction leaves it: an entry without its record is removed at the next chance.
  for (const name of fs.readdirSync(cacheDir)) fs.rmSync(join(cacheDir, name, "record"));
  await task(stack.repo(), "true");
  await until(() => fs.readdirSync(cacheDir).length === 1);
  await stack.call("dispatch_continue", { handle: second.handle, prompt: "cat a.bin branch > again" });
  await stack.call("dispatch_wait", { handle: second.handle });
  expect(git(repo, "show", `${second.branch}:again`)).toBe(`large\n${second.branch}`);
  expect(await lastingLeftovers(stack)).toEqual([]);
}, 120_000);

test("a reused workspace has the tags of today, and so have checks and follow-ups", async () => {
  const repo = makeRepo(join(stack.reposRoot, "tagged"), files);
  git(repo, "tag", "-am", "One", "v1");
  addHistory(repo, 200);
  git(repo, "tag", "doomed", "HEAD~100");
  own(repo);
  const look = "git describe; git describe --tags; git tag; git rev-parse main";
  const expected = () => sh(repo, `export SUDO_UID=${uid ?? process.getuid()}; ${look}`).toString();
  expect((await task(repo, `${look}; git tag by-agent`)).printed).toBe(expected());

  git(repo, "tag", "-d", "doomed");
  git(repo, "tag", "-am", "Two", "v2", "HEAD~3");
  own(repo);
  const retagged = await task(repo, look);
  expect([retagged.printed, retagged.steps]).toEqual([expected(), ["resolve", "snapshot", "collect"]]);
  const warm = await task(repo, `${look}; touch new`, { checks: "git describe | grep ^v2-4-g" });
  expect([warm.printed, warm.checks.passed]).toEqual([expected(), true]);
  expect(warm.steps).not.toContain("snapshot");

  await stack.call("dispatch_continue", { handle: warm.handle, prompt: "git describe > described" });
  await stack.call("dispatch_wait", { handle: warm.handle });
  expect(git(repo, "show", `${warm.branch}:described`)).toBe(git(repo, "describe", warm.commit));
}, 120_000);

test("uncommitted changes are taken at the call, and a launcher killed during the reset passes nothing on", async () => {
  const repo = stack.repo(files);
  writeFiles(repo, { draft: "at the call\n" });
  own(repo);
  const both = stack.shell(repo, "true", { base_ref: "main", include_uncommitted: true });
  await expect(both).rejects.toThrow(/exclude each other/);
  const { handle } = await stack.shell(repo, "cp draft seen; chmod 0 src/1", { include_uncommitted: true, wait: "0" });
  writeFiles(repo, { draft: "later\n" });
  const { branch, warnings } = await stack.call("dispatch_wait", { handle });
  await stack.kill("launcher");
  await stack.start("launcher");
  expect([git(repo, "show", `${branch}:seen`), warnings]).toEqual(["at the call", []]);
  expect(git(repo, "diff", "--name-only", "main", `${branch}~`)).toBe("draft");
  expect(await lastingLeftovers(stack)).toEqual([]);
  const next = await task(
    repo,
    "ls; cat src/1/1.txt; git cat-file --batch-all-objects --batch | grep -ac 'the call' || true",
  );
  expect(next.printed).toBe("src\n1\n0\n");
}, 120_000);
