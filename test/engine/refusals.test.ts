import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { git, makeRepo } from "../support/repos.js";
import { startStack, until } from "../support/stack.js";

let stack;
let repo;

beforeAll(async () => {
  stack = await startStack();
  repo = stack.repo();
  makeRepo(join(stack.dir, "outside"), { a: "a" });
  symlinkSync(join(stack.dir, "outside"), join(stack.reposRoot, "link"));
  for (const name of ["plain", "unborn"]) mkdirSync(join(stack.reposRoot, name));
  git(join(stack.reposRoot, "unborn"), "init");
});
afterAll(() => stack.close());

async function expectRefusal(on, args, code, sentence) {
  const linesBefore = on.logLines().length;
  const outcome = await on.cli(["delegate", "--agent", "shell", "--task-file", "-", ...args], {
    input: "true",
    cwd: repo,
  });
  expect(outcome).toEqual({ code, stdout: "", stderr: expect.stringMatching(sentence) });
  expect(outcome.stderr.trim()).not.toContain("\n");
  for (const folder of ["invocations", "runs", "sockets"]) expect(readdirSync(join(on.dataDir, folder))).toEqual([]);
  await until(async () => (await on.containers()).length === 0);
  return on.logLines().slice(linesBefore);
}

test.each([
  ["a path outside repos_root", () => ["--repo", join(stack.dir, "outside")], /repos_root/],
  ["a symlink out of repos_root", () => ["--repo", join(stack.reposRoot, "link")], /repos_root/],
  ["a missing folder", () => ["--repo", join(stack.reposRoot, "nowhere")], /does not exist/],
  ["no repository", () => ["--repo", join(stack.reposRoot, "plain")], /not .* git repository/],
  ["no commit", () => ["--repo", join(stack.reposRoot, "unborn")], /no commit/],
])("%s is refused with exit 64 and one log line", async (_, args, sentence) => {
  expect(await expectRefusal(stack, args(), 64, sentence)).toMatchObject([{ type: "refusal", user: "owner" }]);
});

test("someone else's repository is refused, and so is any task while the engine or the daemon is away", async () => {
  await using other = await startStack({
    config: { repos_root: [stack.reposRoot], owner: { uid: 41001, gid: 41001 } },
  });
  await expectRefusal(other, [], 64, /belong|own/);

  await other.kill("launcher");
  await other.start("launcher", { DOCKER_HOST: `unix://${other.dir}/no-engine.sock` });
  await expectRefusal(other, [], 69, /Docker/);

  await other.kill("server");
  await expectRefusal(other, [], 69, /agentbox up/);
});
