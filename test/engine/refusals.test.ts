import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { publicApi } from "../../src/contract/public/api.js";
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

async function expectRefusal(on, args, input, code, sentence) {
  const linesBefore = on.logLines().length;
  const outcome = await on.cli(["delegate", "--agent", "shell", "--task-file", "-", ...args], { input, cwd: repo });
  expect(outcome).toEqual({ code, stdout: "", stderr: expect.stringMatching(sentence) });
  expect(outcome.stderr.trim()).not.toContain("\n");
  for (const folder of ["invocations", "runs", "sockets"]) expect(readdirSync(join(on.dataDir, folder))).toEqual([]);
  await until(async () => (await on.containers()).length === 0);
  return on.logLines().slice(linesBefore);
}

test.each([
  ["an unknown model", () => ["--model", "gpt"], /no model named "gpt"; choose one of: smoke/],
  ["an unknown agent", () => ["--agent", "constructor"], /no agent named "constructor"; choose one of: claude.*shell/],
  ["a path outside repos_root", () => ["--repo", join(stack.dir, "outside")], /repos_root/],
  ["a symlink out of repos_root", () => ["--repo", join(stack.reposRoot, "link")], /repos_root/],
  ["a missing folder", () => ["--repo", join(stack.reposRoot, "nowhere")], /does not exist/],
  ["no repository", () => ["--repo", join(stack.reposRoot, "plain")], /not .* git repository/],
  ["no commit", () => ["--repo", join(stack.reposRoot, "unborn")], /no commit/],
  ["a secret in env", () => ["--env", "NPM_TOKEN=x"], /NPM_TOKEN looks like a secret/],
  ["a timeout over the ceiling", () => ["--timeout", "5h"], /ceiling of 4h/],
  ["a budget over the model's", () => ["--token-budget", "999999999"], /20000000 that smoke allows/],
])("%s is refused with exit 64 and one log line", async (_, args, sentence) => {
  expect(await expectRefusal(stack, args(), "true", 64, sentence)).toMatchObject([{ type: "refusal", user: "owner" }]);
});

test.each([
  ["an empty task", " \n", /empty/],
  ["an oversized task", "x".repeat(10 * 2 ** 20 + 1), /10 MiB/],
])("%s is refused with exit 64", async (_, task, sentence) => {
  await expectRefusal(stack, [], task, 64, sentence);
});

test.each([
  [{ repo_path: "repo-1" }, "repo_path must be an absolute path."],
  [{ timeout: 20 }, "timeout must be a duration with a unit, such as 45s, 20m or 2h."],
  [{ image: "alpine" }, "image is not a known key."],
])("the API refuses %j", async (fields, message) => {
  await expect(stack.shell(repo, "true", fields)).rejects.toMatchObject({
    code: "invalid_request",
    exitCode: 64,
    message,
  });
});

test("someone else's repository is refused, and so is any task while the engine or the daemon is away", async () => {
  await using other = await startStack({
    config: { repos_root: [stack.reposRoot], owner: { uid: 41001, gid: 41001 } },
  });
  await expectRefusal(other, [], "true", 64, /belong|own/);

  await other.kill("launcher");
  await other.start("launcher", { DOCKER_HOST: `unix://${other.dir}/no-engine.sock` });
  await expectRefusal(other, [], "true", 69, /Docker/);

  await other.kill("server");
  await expectRefusal(other, [], "true", 69, /agentbox up/);
});

test("the OpenAPI description covers every operation", async () => {
  const document = await new Promise((resolve) =>
    get({ socketPath: stack.socket, path: "/v1/openapi.json" }, (response) => resolve(json(response))),
  );
  expect(Object.keys(document.paths)).toEqual(Object.keys(publicApi).map((name) => `/v1/${name}`));
  const { requestBody, responses } = document.paths["/v1/delegate_task"].post;
  expect(requestBody.content["application/json"].schema.required).toEqual(["task", "repo_path"]);
  expect(responses[200].content["application/json"].schema.properties.state.enum).toContain("completed");
});
