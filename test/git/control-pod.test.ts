import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { createClient } from "../../dist/client/client.js";
import { GitContainerStepRunner } from "../../dist/launcher/executors/kubernetes/git-steps.js";
import { clusterConfig } from "../support/cluster-config.js";
import { createGitLauncher } from "../support/git-launcher.js";
import { FORGE_TOKEN, startGitServer } from "../support/git-server.js";
import { startMemoryStack, upstreamModel } from "../support/memory-stack.js";
import { git, makeRepo } from "../support/repos.js";
import { startUpstream } from "../support/upstream.js";

// A cluster's server and gateway, and the helper's own bundle as the git container. Agents run in a plain bash.
vi.setConfig({ testTimeout: 120_000 });

let laptop, forge, upstream, config, stack, client, container;
beforeAll(async () => {
  laptop = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "abx-laptop-")));
  [forge, upstream] = await Promise.all([startGitServer(), startUpstream()]);
  fs.writeFileSync(join(laptop, "token"), FORGE_TOKEN);
  const remote = upstreamModel(upstream);
  config = await clusterConfig({
    remotes: { forge: { url: forge.url, token_file: join(laptop, "token"), push: true } },
    models: { far: remote, own: { ...remote, local: true } },
  });
  const launcher = async (context) => {
    const steps = new GitContainerStepRunner(context);
    container = spawn(process.execPath, ["dist/helper/bundle.cjs", "serve", context.layout.stepSocket]);
    await vi.waitFor(() => steps.ping(), { timeout: 20_000 });
    return createGitLauncher(context, steps);
  };
  stack = await startMemoryStack({ config, launcher });
  client = createClient({ url: `unix:${stack.socket}`, env: {}, upload: true });
}, 60_000);
afterAll(async () => {
  container?.kill();
  await Promise.all([stack?.close(), forge?.close(), upstream?.close()]);
  fs.rmSync(laptop, { recursive: true, force: true });
});

test("an upload becomes a branch, and its files are removed afterwards", async () => {
  const repo_path = makeRepo(join(laptop, "upload"));
  const result = await client.delegateTask({ agent: "shell", repo_path, task: "echo new > a.txt" });
  expect(result).toMatchObject({ state: "completed" });
  expect(git(repo_path, "show", `${result.branch}:a.txt`)).toBe("new");
  await client.cleanupDelegation({ repo_path, branch: result.branch, force: true });
  expect(fs.existsSync(join(stack.dataDir, "launcher/conversations/default", result.handle))).toBe(false);
});

test("a URL is fetched, and the branch is pushed", async () => {
  const { url, bare } = forge.create("team/app");
  const task = { agent: "shell", repo_url: url, task: "echo new > a.txt", push: true };
  const { branch } = await stack.call("delegate_task", task);
  expect(git(bare, "show", `${branch}:a.txt`)).toBe("new");
});

test("what needs a host is refused with the reason", async () => {
  const task = { agent: "shell", repo_path: makeRepo(join(laptop, "refused")), task: "true" };
  await expect(stack.call("delegate_task", task)).rejects.toThrow(/in a cluster, so repo_path cannot .* --upload/);
  await expect(client.delegateTask({ ...task, keep_workspace: true })).rejects.toThrow(/keep_workspace .* cluster/);
  await expect(client.delegateTask({ ...task, python_env: "/opt/venv" })).rejects.toThrow(/python_env .* cluster/);
});

test("only a model that is marked local may see local_only code", async () => {
  const repo_path = makeRepo(join(laptop, "secret"), { ".agentbox.yaml": "local_only: true\n" });
  const task = { agent: "shell", repo_path, prompt: "true" };
  await expect(client.dispatchStart({ ...task, model: "far" })).rejects.toMatchObject({ code: "local_only" });
  const { handle } = await client.dispatchStart({ ...task, model: "own" });
  expect(await client.dispatchWait({ handle })).toMatchObject({ state: "completed" });
});

test("the gateway listens on both ports, and the git container ends on SIGTERM", async () => {
  for (const port of Object.values(config.kubernetes)) await once(connect(port, "127.0.0.1").end().resume(), "close");
  container.kill();
  expect(await once(container, "exit")).toEqual([0, null]);
});
