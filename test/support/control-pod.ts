import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout } from "../../dist/config/data-dir-layout.js";
import { PACKAGE_ROOT } from "../../dist/util/package-root-and-version.js";
import { startStack, until } from "./stack.js";

/** The four containers of a control pod, as plain processes: the three services, and the one that runs git. */
export async function startControlProcesses(config, kubeconfig) {
  const stack = await startStack({ config: { ...config, executor: "kubernetes", repos_root: undefined }, kubeconfig });
  const { stepSocket } = dataDirLayout(stack.dataDir);
  const git = spawn(process.execPath, [join(PACKAGE_ROOT, "dist/helper/bundle.cjs"), "serve", stepSocket]);
  await until(() => existsSync(stepSocket), "the git container");
  return {
    stack,
    gitPid: git.pid,
    async close() {
      if (git.kill()) await once(git, "exit");
      await stack.close();
    },
  };
}
