import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { xdgFolder } from "../../dist/config/locate.js";
import { freePort } from "./http.js";
import { until } from "./stack.js";

const PASSWORD = "made-up-password";
/** What the docs ask of a remote's token. */
export const BOT_SCOPES = ["write:repository", "read:issue"];

function findGitea() {
  const folders = [...process.env.PATH.split(":"), join(xdgFolder("cache", process.env), "gitea/bin")];
  const found = folders.map((folder) => join(folder, "gitea")).find((path) => fs.existsSync(path));
  if (found) return found;
  throw new Error(
    "These tests need Gitea. Put it on PATH, or install micromamba, mamba or conda and run scripts/bootstrap.",
  );
}

const settings = (home, port, pageSize) => `
WORK_PATH = ${home}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = ${home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 10000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = ${pageSize}
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
`;

/**
 * A real Gitea on a loopback port, with no repositories. `user` makes an account, whose functions then act as it.
 * A `repo` is `OWNER/NAME`.
 */
export async function startGitea({ pageSize = 50 } = {}) {
  const program = findGitea();
  const home = fs.mkdtempSync(join(tmpdir(), "abx-gitea-"));
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const ini = join(home, "app.ini");
  fs.writeFileSync(ini, settings(home, port, pageSize));
  const env = { PATH: process.env.PATH, HOME: home };
  // In a process group of its own, so that its git processes end with it.
  const child = spawn(program, ["--config", ini, "web"], { env, cwd: home, stdio: "pipe", detached: true });
  const exited = once(child, "exit");
  let log = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      log = (log + chunk).slice(-4000);
    });
  }

  async function stop() {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    await exited;
    fs.rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  }

  const basic = (name) => `Basic ${Buffer.from(`${name}:${PASSWORD}`).toString("base64")}`;
  const apiAs = (authorization) => async (method, path, body) => {
    const headers = { authorization, "content-type": "application/json" };
    const reply = await fetch(`${url}/api/v1/${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`Gitea answered ${method} ${path} with ${reply.status}: ${text}\n${log}`);
    return text && JSON.parse(text);
  };
  const admin = apiAs(basic("root"));

  async function user(name) {
    const account = { username: name, email: `${name}@example.com`, password: PASSWORD, must_change_password: false };
    await admin("POST", "admin/users", account);
    const api = apiAs(basic(name));
    let tokens = 0;
    const self = {
      name,
      api,
      token: async (scopes = BOT_SCOPES) =>
        (await api("POST", `users/${name}/tokens`, { name: `token-${tokens++}`, scopes })).sha1,
      /** For this user's own git commands. */
      cloneUrl: (repo) => `http://${name}:${PASSWORD}@127.0.0.1:${port}/${repo}.git`,

      /** A private repository with a README on `main`, unless `fields` say otherwise. It gives `OWNER/NAME`. */
      async createRepository(repoName, { organisation, ...fields } = {}) {
        const body = { name: repoName, private: true, auto_init: true, default_branch: "main", ...fields };
        return (await api("POST", organisation ? `orgs/${organisation}/repos` : "user/repos", body)).full_name;
      },
      addCollaborator: (repo, other, permission = "write") =>
        api("PUT", `repos/${repo}/collaborators/${other.name}`, { permission }),
      /** Commits new files, on `branch` or on a `new_branch` from it. It gives the commit's id. */
      async addFiles(repo, contents, fields = {}) {
        const files = Object.entries(contents).map(([path, text]) => ({
          operation: "create",
          path,
          content: Buffer.from(text).toString("base64"),
        }));
        return (await api("POST", `repos/${repo}/contents`, { files, ...fields })).commit.sha;
      },
      createIssue: async (repo, title, body = "") =>
        (await api("POST", `repos/${repo}/issues`, { title, body })).number,
      comment: (repo, number, body) => api("POST", `repos/${repo}/issues/${number}/comments`, { body }),
      pullRequests: (repo) => api("GET", `repos/${repo}/pulls?state=all`),
      /** `comments` are `{ path, body, new_position | old_position }`. `event` may be APPROVED, REQUEST_CHANGES or PENDING. */
      review: (repo, number, { event = "COMMENT", body = "", comments = [] }) =>
        api("POST", `repos/${repo}/pulls/${number}/reviews`, { event, body, comments }),

      /** Resolves a review comment's conversation. Only the web pages can do that. */
      async resolve(repo, commentId) {
        const cookies = new Map();
        const web = async (path, fields) => {
          const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
          const form = fields && {
            method: "POST",
            body: new URLSearchParams({ _csrf: cookies.get("_csrf"), ...fields }),
          };
          const reply = await fetch(`${url}/${path}`, { headers: { cookie }, redirect: "manual", ...form });
          for (const line of reply.headers.getSetCookie()) cookies.set(...line.split(";")[0].split("="));
          const text = await reply.text();
          if (reply.status >= 400) throw new Error(`Gitea answered ${path} with ${reply.status}: ${text}`);
        };
        await web("user/login", { user_name: name, password: PASSWORD });
        await web(repo);
        await web(`${repo}/issues/resolve_conversation`, { origin: "diff", action: "Resolve", comment_id: commentId });
      },
    };
    return self;
  }

  try {
    await until(() => {
      if (child.exitCode !== null) throw new Error(`Gitea ended: ${log}`);
      return fetch(`${url}/api/healthz`).then(
        ({ ok }) => ok,
        () => false,
      );
    }, "Gitea to listen");
    const account = ["--username", "root", "--password", PASSWORD, "--email", "root@example.com"];
    const command = ["--config", ini, "admin", "user", "create", "--admin", "--must-change-password=false", ...account];
    await promisify(execFile)(program, command, { env, cwd: home });
  } catch (error) {
    await stop();
    throw error;
  }
  return { url, home, admin, user, stop };
}
