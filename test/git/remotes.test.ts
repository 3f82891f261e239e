import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { request as httpRequest } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { dataDirLayout } from "../../dist/config/data-dir-layout.js";
import { parseConfig } from "../../dist/config/load.js";
import { fromErrorBody } from "../../dist/contract/errors.js";
import { gatewayApi } from "../../dist/contract/internal/gateway-api.js";
import { urlMirrorId } from "../../dist/contract/internal/mirror-api.js";
import { createGateway } from "../../dist/gateway/main.js";
import { withGatewayRelayUrl } from "../../dist/helper/remote/connect-remote.js";
import { runStep } from "../../dist/helper/run-step.js";
import { createRpcClient } from "../../dist/rpc/client.js";
import { RemoteOperations } from "../../dist/server/remotes/remote-operations.js";
import { createLogger } from "../../dist/service/logging.js";
import { startService } from "../../dist/service/start-service.js";
import { FORGE_LOGIN, FORGE_TOKEN, startGitServer } from "../support/git-server.js";
import { commitFiles, git, writeFiles } from "../support/repos.js";

const user = "owner";
const BRANCH = "agent/task";
const STEPS = {
  fetch_remote: "fetch-remote",
  fetch_commits: "fetch-commits",
  find_submodules: "find-submodules",
  push_remote: "push-remote",
};

let forge, dir, config, layout, service, gateway, remotes, said, steps, roomBytes;

const mirrorOf = ({ url }) => join(dir, urlMirrorId(url), "repository.git");

/** The launcher's part, with the real steps and no containers. */
async function launcher(name, { id, proxy, merge_into: mergeInto, submodule_url: submoduleUrl, ...rest }) {
  steps.push(name);
  fs.mkdirSync(join(dir, id), { recursive: true });
  const room = { roomBytes, noRoom: { code: "too_large", message: "There is no room." } };
  const paths = { gitDir: join(dir, id, "repository.git"), socket: proxy && layout.gitSocket(proxy) };
  const answer = await runStep(STEPS[name], { ...rest, ...paths, room, mergeInto, submoduleUrl });
  said.push(JSON.stringify(answer));
  if ("error" in answer) throw fromErrorBody(answer);
  return answer.result;
}

beforeEach(async () => {
  forge = await startGitServer();
  dir = fs.mkdtempSync(join(tmpdir(), "abx-"));
  writeFiles(dir, { token: `\uFEFF${FORGE_TOKEN}\r\n`, "turns.yaml": "turns: [{ text: Done. }]\n" });
  const file = {
    data_dir: join(dir, "data"),
    repos_root: [dir],
    models: { smoke: { backend: "script", script: "turns.yaml" } },
    remotes: {
      team: { url: `${forge.url}/team`, token_file: "token", push: true },
      secret: { url: `${forge.url}/secret`, token_file: "token", local_only: true },
    },
  };
  config = parseConfig(JSON.stringify(file), join(dir, "agentbox.yaml"), {});
  layout = dataDirLayout(config.data_dir);
  [said, steps, roomBytes] = [[], [], 1 << 30];
  const log = createLogger("gateway", { write: (line) => said.push(line) });
  service = await startService("gateway", config, createGateway, log);
  gateway = createRpcClient(gatewayApi, "gateway", layout.controlSocket("gateway"));
  remotes = new RemoteOperations({ config, launcher, gateway });
});

afterEach(async () => {
  await service.close();
  await forge.close();
  fs.rmSync(dir, { recursive: true, force: true });
  for (const secret of [FORGE_TOKEN, FORGE_LOGIN]) expect(said.join("\n")).not.toContain(secret);
});

const fetchNow = ({ url }, options) => remotes.fetch({ user, calledAt: Date.now() + 1 }, url, options);
const tipOf = (gitDir, ref) => git(gitDir, "rev-parse", ref);
const refsOf = (gitDir, ...patterns) => git(gitDir, "for-each-ref", "--format=%(refname)", ...patterns).split("\n");

async function failureOf(promise) {
  const error = await promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
  said.push(error.message);
  return `${error.code}: ${error.message}`;
}

function push({ url }, branch = BRANCH, replaces = undefined) {
  return remotes.push(
    { user, repository: { mirror: { id: urlMirrorId(url), source: "url", name: url } } },
    branch,
    undefined,
    replaces,
  );
}

/** Adds a commit to an agent's branch in the mirror, as a delivery does. */
function deliver(repo, files, prepare = () => {}) {
  const work = fs.mkdtempSync(join(dir, "work-"));
  const exists = refsOf(mirrorOf(repo)).includes(`refs/heads/${BRANCH}`);
  git(work, "clone", "-q", "-b", exists ? BRANCH : "main", mirrorOf(repo), ".");
  prepare(work);
  const commit = commitFiles(work, files);
  git(work, "push", "-q", "origin", `HEAD:refs/heads/${BRANCH}`);
  return commit;
}

/** A reviewer adds a commit to the agent's branch on the server. */
function review(repo, files, from = `origin/${BRANCH}`) {
  git(repo.clone, "fetch", "-q", "origin");
  git(repo.clone, "checkout", "-q", "--detach", from);
  const commit = commitFiles(repo.clone, files);
  repo.push("-f", `HEAD:refs/heads/${BRANCH}`);
  return commit;
}

async function fetchedRepo(path = "team/app") {
  const repo = forge.create(path);
  await fetchNow(repo);
  return repo;
}

describe("a fetch", () => {
  test("follows the remote's branches, tags and default branch, and keeps an unpushed agent branch", async () => {
    const repo = forge.create("team/app");
    git(repo.clone, "tag", "-a", "v1", "-m", "One");
    repo.push("v1", "main:old", "main:agent/other");
    expect(await fetchNow(repo)).toMatchObject({ defaultBranch: "main", mirror: { name: repo.url }, warnings: [] });
    const work = deliver(repo, { a: "agent\n" });

    git(repo.clone, "commit", "-q", "--amend", "-m", "Rewritten");
    repo.push(":old", ":refs/tags/v1");
    repo.push("-f", "main", "main:old/new", "main:trunk");
    git(repo.bare, "symbolic-ref", "HEAD", "refs/heads/trunk");
    fs.writeFileSync(join(mirrorOf(repo), "refs/heads/main.lock"), "");
    expect((await fetchNow(repo)).defaultBranch).toBe("trunk");
    const names = [BRANCH, "main", "old/new", "trunk"].map((name) => `refs/heads/${name}`);
    expect(refsOf(mirrorOf(repo), "refs/heads", "refs/tags")).toEqual(names);
    expect(tipOf(mirrorOf(repo), "HEAD")).toBe(tipOf(repo.clone, "HEAD"));
    expect(tipOf(mirrorOf(repo), BRANCH)).toBe(work);
    git(mirrorOf(repo), "fsck");
    expect(fs.readdirSync(layout.socketsDir)).toEqual([]);
  });

  test("serves all calls that were made before it began, in any spelling of the URL", async () => {
    const { url } = forge.create("team/app", undefined, "--object-format=sha256");
    const call = { user, calledAt: Date.now() };
    const all = await Promise.all([url, `${url}.git`, `${url}/`].map((each) => remotes.fetch(call, each)));
    expect(new Set(all.map(({ mirror }) => mirror.id)).size).toBe(1);
    expect(steps).toEqual(["fetch_remote"]);
    expect(tipOf(mirrorOf({ url }), "HEAD")).toHaveLength(64);
  });

  test("finds another task's branch, and a commit that no branch has", async () => {
    const repo = forge.create("team/app");
    const pushed = review(repo, { a: "1\n" }, "main");
    const proposed = commitFiles(repo.clone, { a: "2\n" });
    repo.push("HEAD:refs/pull/1/head");
    expect((await fetchNow(repo, { ref: BRANCH })).ref).toBe(pushed);
    expect((await fetchNow(repo, { ref: proposed.toUpperCase() })).ref).toBe(proposed);
    expect(await failureOf(fetchNow(repo, { ref: "1".repeat(40) }))).toMatch(
      /^repository_refused: .* has no commit 1+;/,
    );
  });

  test("names a wrong token, a missing or empty repository, a web page and a server that is down", async () => {
    const repo = forge.create("team/app");
    expect(await failureOf(fetchNow({ url: `${repo.url}x` }))).toMatch(/^repository_refused: .*appx was not found/);
    git(forge.root, "init", "-q", "--bare", "team/empty.git");
    expect(await failureOf(fetchNow({ url: `${forge.url}/team/empty` }))).toContain("has no commit yet");
    writeFiles(dir, { token: "a-wrong-token-0123456789" });
    const wrong = await failureOf(fetchNow(repo));
    expect(wrong).toMatch(/^repository_refused: .* refused the token of the remote team/);
    expect(said.join()).not.toContain("a-wrong-token");
    writeFiles(dir, { token: "" });
    expect(await failureOf(fetchNow(repo))).toMatch(/^invalid_config: The remote team needs a token, but .* is empty/);
    writeFiles(dir, { token: FORGE_TOKEN });
    for (const [status, expected] of [
      [200, /did not answer as a git repository does/],
      [403, /does not let the token of the remote team read it/],
      [503, /^remote_unavailable: .* answered 503/],
    ]) {
      forge.intercept = (request, response) => response.writeHead(status).end(JSON.stringify(request.headers));
      expect(await failureOf(fetchNow(repo))).toMatch(expected);
    }
    await forge.close();
    expect(await failureOf(fetchNow(repo))).toMatch(/^remote_unavailable: .* could not be reached \(ECONNREFUSED\)/);
  });

  test("follows a redirect within the remote, and sends nothing to any other place", async () => {
    await using other = await startGitServer();
    forge.create("team/new");
    forge.create("teammate/app");
    forge.create("secret/app");
    const redirectTo = (base) => {
      forge.intercept = ({ url }, response) =>
        url.startsWith("/team/old") &&
        response.writeHead(301, { location: `${base}/info/refs?service=git-upload-pack` }).end();
      return fetchNow({ url: `${forge.url}/team/old` });
    };
    expect((await redirectTo("/team/new.git")).defaultBranch).toBe("main");
    forge.requests.length = 0;
    const outside = ["/teammate/app", "/team/../teammate/app", "/team/..%2fteammate/app", "/secret/app"];
    for (const base of [...outside, `${other.url}/team/new`]) {
      expect(await failureOf(redirectTo(base))).toMatch(/^repository_refused: .* redirects to an address that is not/);
    }
    expect(await failureOf(redirectTo("/team/old"))).toContain("redirects more than 5 times");
    expect(other.requests).toEqual([]);
    expect(forge.requests.filter(({ line }) => !line.startsWith("GET /team/old/"))).toEqual([]);
  });

  test("that is too large or cut short leaves the mirror as it was", async () => {
    const repo = await fetchedRepo();
    const state = () => [git(mirrorOf(repo), "for-each-ref"), fs.readdirSync(join(mirrorOf(repo), "objects/pack"))];
    const before = state();
    commitFiles(repo.clone, { large: randomBytes(300_000) });
    repo.push("main");
    config.limits.mirror = 100 * 1024;
    expect(await failureOf(fetchNow(repo))).toMatch(/^too_large: .* is larger than 100 KiB \(limits.mirror\)/);
    config.limits.mirror = 1 << 30;
    roomBytes = 100_000;
    expect(await failureOf(fetchNow(repo))).toBe("too_large: There is no room.");
    roomBytes = 1 << 30;
    forge.intercept = (_request, response) => {
      const write = response.write.bind(response);
      let bytes = 0;
      response.write = (piece) => {
        bytes += piece.length;
        return bytes > 100_000 ? response.destroy() : write(piece);
      };
    };
    expect(await failureOf(fetchNow(repo))).toMatch(/^remote_unavailable: .* broke off its answer/);
    expect(state()).toEqual(before);
    expect(fs.readdirSync(join(mirrorOf(repo), ".."))).toEqual(["repository.git"]);
  });

  test("brings submodules under the user's remotes, and warns of others and of an agent's", async () => {
    const [app, lib, deep, outside, wanted] = ["team/app", "team/lib", "secret/deep", "other/lib", "team/private"].map(
      (path) => forge.create(path, { name: path }),
    );
    const link = (clone, path, url, target) => {
      git(clone, "clone", "-q", target.bare, path);
      git(clone, "config", "-f", ".gitmodules", `submodule.${path}.path`, path);
      git(clone, "config", "-f", ".gitmodules", `submodule.${path}.url`, url);
    };
    link(lib.clone, "deep", "git@127.0.0.1:secret/deep.git", deep);
    commitFiles(lib.clone, {});
    lib.push("main");
    link(app.clone, "lib", "../lib.git", lib);
    link(app.clone, "outside", outside.url, outside);
    commitFiles(app.clone, {});
    app.push("main");
    const has = ({ bare }) =>
      git(mirrorOf(app), "cat-file", "--batch-all-objects", "--batch-check").includes(tipOf(bare, "main"));

    const { mirror, warnings } = await fetchNow(app);
    expect(mirror.submodule_urls).toEqual([lib.url, deep.url]);
    expect(warnings).toEqual([
      {
        code: "submodule_not_fetched",
        message: expect.stringContaining(`${outside.url} is under none of the remotes`),
      },
    ]);
    deliver(app, {}, (work) => link(work, "private", "../private", wanted));
    const followUp = await fetchNow(app, { continues: BRANCH });
    expect(followUp.mirror.submodule_urls).toEqual([lib.url, deep.url]);
    expect(followUp.warnings.map(({ message }) => message).join()).toContain("It has no usable URL");
    expect([lib, deep, outside, wanted].map(has)).toEqual([true, true, false, false]);
  });
});

describe("a push", () => {
  test("replaces an earlier push only while the remote's branch is exactly there", async () => {
    const repo = await fetchedRepo();
    const rewrite = (files) => {
      git(mirrorOf(repo), "update-ref", "-d", `refs/heads/${BRANCH}`);
      return deliver(repo, files);
    };
    const first = deliver(repo, { a: "1\n" });
    await push(repo);
    const second = rewrite({ a: "2\n" });
    expect(await push(repo, BRANCH, first)).toEqual({ commit: second, updated: true });
    expect(await push(repo, BRANCH, first)).toEqual({ commit: second, updated: false });
    const reviewed = review(repo, { b: "review\n" });
    rewrite({ a: "3\n" });
    expect(await failureOf(push(repo, BRANCH, second))).toMatch(/Someone else has pushed/);
    expect(tipOf(repo.bare, BRANCH)).toBe(reviewed);
  });

  test("is safe to repeat, also once a reviewer has added to it, and a follow-up starts from theirs", async () => {
    const repo = await fetchedRepo();
    // Over a megabyte, git sends a probe first and then a chunked request.
    const commit = deliver(repo, { large: randomBytes(1_500_000) });
    expect(await push(repo)).toEqual({ commit, updated: true });
    expect(await push(repo)).toEqual({ commit, updated: false });
    const reviewed = review(repo, { b: "reviewer\n" });
    expect(await push(repo)).toEqual({ commit: reviewed, updated: false });
    const rewritten = review(repo, { c: "rebased\n" }, "main");
    expect((await fetchNow(repo, { continues: BRANCH })).warnings).toEqual([]);
    expect(tipOf(mirrorOf(repo), BRANCH)).toBe(rewritten);
  });

  test("never overwrites a reviewer's commits, which a follow-up merges if it can", async () => {
    const repo = await fetchedRepo();
    deliver(repo, { a: "1\n" });
    await push(repo);
    const ours = deliver(repo, { a: "2\n" });
    const theirs = review(repo, { b: "reviewer\n" });
    expect(await failureOf(push(repo))).toMatch(/^repository_refused: Someone else has pushed to agent\/task/);
    expect([tipOf(repo.bare, BRANCH), tipOf(mirrorOf(repo), BRANCH)]).toEqual([theirs, ours]);
    await fetchNow(repo, { continues: BRANCH });
    expect(tipOf(mirrorOf(repo), `${BRANCH}^@`)).toBe(`${ours}\n${theirs}`);
    expect((await push(repo)).updated).toBe(true);

    const unpushed = deliver(repo, { a: "3\n" });
    review(repo, { a: "4\n" });
    expect((await fetchNow(repo, { continues: BRANCH })).warnings).toMatchObject([{ code: "branch_diverged" }]);
    expect(tipOf(mirrorOf(repo), BRANCH)).toBe(unpushed);
  });

  test("says when it is off, or the server refuses it", async () => {
    const closed = await fetchedRepo("secret/app");
    deliver(closed, { a: "1\n" });
    expect(await failureOf(push(closed))).toMatch(/^forbidden: Pushing is off for the remote secret/);
    const repo = await fetchedRepo();
    deliver(repo, { a: "1\n" });
    writeFiles(repo.bare, { "hooks/pre-receive": `#!/bin/sh\necho "no entry for ${FORGE_TOKEN}"\nexit 1\n` });
    fs.chmodSync(join(repo.bare, "hooks/pre-receive"), 0o755);
    expect(await failureOf(push(repo))).toMatch(/^repository_refused: The remote's server refused the push/);
    expect(said.join()).toContain("no entry for xxx");
  });
});

describe("the gateway's socket", () => {
  async function through(repo, mode, use) {
    const { proxy } = await gateway("open_git_proxy", { user, url: repo.url, mode });
    const answer = await use(layout.gitSocket(proxy));
    return { answer, ...(await gateway("close_git_proxy", { proxy })) };
  }

  const send = (socketPath, method, path, body, headers) =>
    new Promise((resolve, reject) => {
      const onReply = (reply) => resolve(reply.resume().statusCode);
      httpRequest({ socketPath, method, path, headers, agent: false }, onReply).on("error", reject).end(body);
    });

  test("refuses git's push to main, and to anything else but an agent's branch", async () => {
    const repo = forge.create("team/app");
    repo.push("main:agent/old");
    git(repo.bare, "config", "receive.advertisePushOptions", "true");
    commitFiles(repo.clone, { a: "1\n" });
    const gitPush = (...args) =>
      through(repo, "push", (socket) =>
        withGatewayRelayUrl(socket, (url) => {
          const options = { cwd: repo.clone, env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" } };
          return new Promise((resolve) => execFile("git", ["push", url, ...args], options, (error) => resolve(!error)));
        }),
      );
    const before = git(repo.bare, "for-each-ref");
    for (const [args, cause] of [
      [["main"], "it names refs/heads/main, and only refs/heads/agent/* may be pushed"],
      [["main:agent/new", "main:release"], "it names refs/heads/release"],
      [["main:refs/tags/agent/v1"], "it names refs/tags/agent/v1"],
      [["main:agent-x"], "it names refs/heads/agent-x"],
      [[":agent/old"], "it would delete a branch"],
      [["-o", "merge_request.auto_merge", "main:agent/new"], "it has push options"],
    ]) {
      expect(await gitPush(...args)).toEqual({
        answer: false,
        problem: { code: "forbidden", error: expect.stringContaining(cause) },
      });
    }
    expect(forge.requests.filter(({ line }) => line.startsWith("POST"))).toEqual([]);
    expect(git(repo.bare, "for-each-ref")).toBe(before);
    expect(await gitPush("main:agent/new")).toEqual({ answer: true });
  });

  test("serves one service of one repository, and no push that it cannot read", async () => {
    const repo = forge.create("team/app");
    const line = (text) => `${(text.length + 4).toString(16).padStart(4, "0")}${text}`;
    const command = (ref) => line(`${"0".repeat(40)} ${"1".repeat(40)} ${ref}\0report-status`);
    const receive = ["POST", "/repository/git-receive-pack"];
    for (const [mode, ...request] of [
      ["fetch", "GET", "/repository/info/refs?service=git-receive-pack"],
      ["fetch", ...receive, `${command("refs/heads/agent/x")}0000`],
      ["fetch", "GET", "/repository/../other/info/refs?service=git-upload-pack"],
      ["fetch", "GET", "/repository/HEAD"],
      ["push", "POST", "/repository/git-upload-pack", "0000"],
      ["push", ...receive, `${command("refs/heads/agent/../main")}0000`],
      ["push", ...receive, `${line("push-cert\0report-status")}0000`],
      ["push", ...receive, `0001${command("refs/heads/main")}0000`],
      ["push", ...receive, command("refs/heads/agent/x")],
      ["push", ...receive, gzipSync(`${command("refs/heads/main")}0000`), { "content-encoding": "gzip" }],
    ]) {
      const outcome = await through(repo, mode, (socket) => send(socket, ...request));
      expect(outcome, request.join(" ")).toMatchObject({ answer: 403, problem: { code: "forbidden" } });
    }
    expect(forge.requests).toEqual([]);
    const outside = gateway("open_git_proxy", { user, url: `${forge.url}/other/app`, mode: "fetch" });
    expect(await failureOf(outside)).toContain("is under none of the remotes");
  });
});
