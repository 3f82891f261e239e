// The usual way to delegate, as a baseline: a full copy of the repository for each task, chown there and back, and one
// container for each step that needs another uid. Seven containers and sixteen git commands, all in sequence.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { docker } from "../../test/support/stack.js";

const GIB = 2 ** 30;
const USER = `${process.getuid()}:${process.getgid()}`;
const AGENT = "64000:64000";
const GIT_ENV = {
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_AUTHOR_NAME: "agent",
  GIT_AUTHOR_EMAIL: "agent@localhost",
  GIT_COMMITTER_NAME: "agent",
  GIT_COMMITTER_EMAIL: "agent@localhost",
};

const AS_USER = { User: USER, HostConfig: { PidsLimit: 64, Memory: GIB } };
const AS_ROOT = { User: "0:0", HostConfig: { PidsLimit: 16, CapAdd: ["CHOWN", "DAC_OVERRIDE", "FOWNER"] } };
const AS_AGENT = {
  User: AGENT,
  WorkingDir: "/workspace",
  HostConfig: {
    Init: true,
    PidsLimit: 512,
    Memory: 8 * GIB,
    MemorySwap: 8 * GIB,
    Tmpfs: { "/tmp": "nosuid,nodev,size=2g", "/home/agent": "nosuid,nodev,size=1g" },
  },
};

/** Runs a script in a hardened container, and gives what it printed. */
async function inContainer({ Image, Labels }, role, Binds, script) {
  const hardened = { NetworkMode: "none", ReadonlyRootfs: true, CapDrop: ["ALL"], SecurityOpt: ["no-new-privileges"] };
  const container = await docker.createContainer({
    ...role,
    Image,
    Labels,
    Cmd: ["bash", "-ec", script],
    Env: Object.entries(GIT_ENV).map((pair) => pair.join("=")),
    HostConfig: { ...hardened, ...role.HostConfig, Binds },
  });
  try {
    await container.start();
    const { StatusCode } = await container.wait();
    const output = String(await container.logs({ stdout: true, stderr: true }));
    if (StatusCode !== 0) throw new Error(`${script} failed: ${output}`);
    return output;
  } finally {
    await container.remove({ force: true });
  }
}

async function git(args, env = {}) {
  const options = { env: { PATH: process.env.PATH, ...GIT_ENV, ...env }, maxBuffer: 1 << 26 };
  return (await promisify(execFile)("git", args, options)).stdout.trim();
}

async function commitWorkspace({ shadow, workspace, excludes, branch }) {
  const env = { GIT_DIR: shadow, GIT_WORK_TREE: workspace, GIT_INDEX_FILE: join(shadow, "collect-index") };
  const settings = ["core.hooksPath=/dev/null", "core.fsmonitor=false", `core.excludesFile=${excludes}`];
  const run = (...args) => git(["-C", workspace, ...settings.flatMap((setting) => ["-c", setting]), ...args], env);
  await run("read-tree", "base");
  await run("add", "-A");
  const commit = await run("commit-tree", "-p", "base", "-m", "Task", await run("write-tree"));
  await run("update-ref", `refs/heads/${branch}`, commit);
}

/** Runs `script` as the agent and delivers `branch`. Its scratch files stay in `dir`. */
export async function delegateAsUsual({ images, labels, dir, repo, script, branch }) {
  const [shadow, workspace, sockets, excludes] = ["shadow.git", "workspace", "sockets", "excludes"].map((name) =>
    join(dir, name),
  );
  for (const folder of [shadow, sockets]) mkdirSync(folder, { recursive: true });
  writeFileSync(excludes, "__pycache__/\n*.pyc\nnode_modules/\n.venv/\n.claude/\n");
  const helper = (...args) => inContainer({ Image: images.helper, Labels: labels }, ...args);
  const probe = () => helper(AS_USER, [`${repo}:/repo:ro`], "test -O /repo; test -e /repo/.git");
  const chown = (owner) => helper(AS_ROOT, [`${workspace}:/workspace`], `chown -R -P -h ${owner} /workspace`);

  await probe();
  await helper(
    AS_USER,
    [`${repo}:/repo:ro`, `${shadow}:/shadow`],
    `git -C /repo rev-parse --git-common-dir
     commit=$(git -C /repo rev-parse --verify HEAD^{commit})
     git init -q --bare /shadow
     git -C /shadow fetch -q --no-tags /repo $commit:refs/heads/base`,
  );
  await git(["clone", "-q", "--no-hardlinks", "--branch", "base", shadow, workspace]);
  await git(["-C", workspace, "checkout", "-q", "-b", branch]);
  await git(["-C", workspace, "config", "core.excludesFile", excludes]);
  await git(["-C", workspace, "remote", "remove", "origin"]);
  const gateway = createServer().listen(join(sockets, "llm.sock"));
  await once(gateway, "listening");
  try {
    await chown(AGENT);
    const binds = [`${workspace}:/workspace`, `${sockets}:/run/gw`];
    await inContainer({ Image: images.sandbox, Labels: labels }, AS_AGENT, binds, script);
    await chown(USER);
  } finally {
    gateway.close();
  }
  await commitWorkspace({ shadow, workspace, excludes, branch });
  await probe();
  await helper(
    AS_USER,
    [`${repo}:/repo`, `${shadow}:/shadow:ro`],
    `git -C /repo fetch -q --no-tags /shadow ${branch}:${branch}`,
  );
  await git(["--git-dir", shadow, "diff", "--stat", "base", branch]);
  await git(["--git-dir", shadow, "diff", "base", branch]);
}
