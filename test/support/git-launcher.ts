import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { EnvironmentManager } from "../../dist/launcher/environments/environment-manager.js";
import { EnvironmentFolders } from "../../dist/launcher/executors/docker/workspaces/environment-folders.js";
import { WorkspaceFolder } from "../../dist/launcher/executors/docker/workspaces/workspace-folder.js";
import { WorkspaceManager } from "../../dist/launcher/executors/docker/workspaces/workspace-manager.js";
import { HostRepositories } from "../../dist/launcher/repositories/host-repositories.js";
import { RepositoryCache } from "../../dist/launcher/repositories/pack-and-workspace-cache.js";
import { RemoteMirrors } from "../../dist/launcher/repositories/remote-mirrors.js";
import { createLauncherRpcServer } from "../../dist/launcher/rpc-handlers.js";
import { localSteps } from "./local-steps.js";

export const steps = { ...localSteps, async waitUntilIdle() {} };

/** A line for an agent's script, which sends its model one request. */
export const ASK_MODEL = `node -e 'const { SOCKET: socketPath, TOKEN, MODEL: model } = process.env;
http.request({ socketPath, path: "/v1/messages", method: "POST", headers: { "x-api-key": TOKEN } }, (reply) => reply.resume())
  .end(JSON.stringify({ model, max_tokens: 1000, messages: [{ role: "user", content: "Go." }] }))'`;

/** An executor with real workspaces and no sandbox: the test's own script, or a check, runs in a plain bash. */
function createExecutor(layout, workspaces) {
  const folders = new Map();
  const running = new Map();
  const stop = async (run) => void running.get(run)?.child.kill("SIGKILL");
  return {
    capabilities: {},
    async prepare(ref, checkout) {
      folders.set(ref.run, new WorkspaceFolder(layout, ref).workspace);
      await workspaces.prepare(ref, checkout);
    },
    async start(run, getSpec) {
      if (running.has(run)) return;
      const { command = fs.readFileSync(layout.runFile(run, "prompt"), "utf8"), model, token } = getSpec();
      fs.mkdirSync(layout.runDir(run), { recursive: true });
      const output = ["stdout", "stderr"].map((name) => fs.openSync(layout.runFile(run, name), "w"));
      const env = { PATH: process.env.PATH, MODEL: model, TOKEN: token, SOCKET: layout.modelSocket(run) };
      const options = { cwd: folders.get(run), env, stdio: ["ignore", ...output] };
      const [child, started_at] = [spawn("bash", ["-ec", command], options), Date.now()];
      for (const fd of output) fs.closeSync(fd);
      const ended = once(child, "exit").then(([code]) => ({
        ...(code === null ? { ended: "stopped", exit_code: 137 } : { ended: "exit", exit_code: code }),
        ...{ out_of_memory: false, started_at, finished_at: Date.now() },
      }));
      running.set(run, { child, ended });
    },
    wait: async (run) => running.get(run)?.ended ?? { ended: "killed", out_of_memory: false },
    stop,
    async removeSandbox(run) {
      await stop(run);
      running.delete(run);
    },
    collect: (ref, options) => workspaces.collect(ref, options),
    measure: async () => ({ bytes: 0 }),
    remove: (ref) => workspaces.remove(ref),
    removeConversation: (ref) => workspaces.removeAll(ref),
    list: async () => [...running.keys()],
    listEnvironments: async () => [],
    async removeEnvironmentChanges() {},
    async checkAgent() {},
    imageId: async () => "default",
  };
}

/** A launcher for `startMemoryStack` whose git steps are the real ones, run in this process. It needs no Docker. `gitSteps` runs those on repositories. */
export function createGitLauncher(context, gitSteps = steps) {
  const { config, layout, log } = context;
  const cacheDir = join(layout.privateDir("launcher"), "repositories");
  const cache = new RepositoryCache(cacheDir, config.limits.repository_cache, steps, log);
  const workspaces = new WorkspaceManager(context, steps, cache, new EnvironmentFolders(layout, steps));
  const executor = createExecutor(layout, workspaces);
  const repositories = new HostRepositories(context, gitSteps, cache);
  const app = createLauncherRpcServer(context, {
    executor,
    repositories,
    mirrors: repositories.mirrors,
    remotes: new RemoteMirrors(layout, gitSteps, repositories.mirrors),
    environments: new EnvironmentManager(context, executor, repositories),
    maintenance: { diagnose: async () => [], removeUnusedImages: async () => [] },
  });
  return { app, close() {} };
}
