import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createClient } from "../../dist/client/index.js";
import { createGitLauncher } from "./git-launcher.js";
import { runCliInProcess } from "./in-process-cli.js";
import { startMemoryStack } from "./memory-stack.js";
import { makeRepo } from "./repos.js";

/** The in-memory stack on real repositories under its root. Agents and checks are scripts in a plain bash. */
export async function startGitStack(config = {}) {
  const dir = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "abx-git-")));
  const reposRoot = join(dir, "repos");
  fs.mkdirSync(reposRoot);
  const launcher = createGitLauncher;
  // Each start of a service reads this object again.
  const stack = await startMemoryStack({ config: Object.assign(config, { repos_root: [reposRoot] }), launcher });
  const env = { AGENTBOX_URL: `unix:${stack.socket}` };
  let repoCount = 0;
  return {
    dir,
    reposRoot,
    dataDir: stack.dataDir,
    env,
    call: stack.call,
    start: stack.start,
    kill: stack.kill,
    restart: stack.restart,
    stdoutOf: stack.stdoutOf,
    client: createClient({ env }),
    repo: (files = undefined) => makeRepo(join(reposRoot, `repo-${++repoCount}`), files),
    shell: (repo_path, task, options = {}) =>
      stack.call("delegate_task", { agent: "shell", repo_path, task, ...options }),
    /** Runs the CLI in this process, so calls must not overlap. */
    cli: (args, options = {}) => runCliInProcess(args, { cwd: dir, ...options, env: { ...env, ...options.env } }),
    async followUp({ handle }, prompt) {
      const { invocation_id } = await stack.call("dispatch_continue", { handle, prompt });
      return stack.call("dispatch_wait", { invocation_id });
    },
    async close() {
      await stack.close();
      fs.rmSync(dir, { recursive: true, force: true });
    },
  };
}
