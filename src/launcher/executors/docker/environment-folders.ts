import { join } from "node:path";
import { SANDBOX } from "../../../contract/internal/sandbox-paths.js";
import type { ToolchainName } from "../../../contract/names.js";
import { WORKSPACE_FOLDER } from "../../../helper/step-types.js";
import { ensureDir } from "../../../util/files.js";
import type { DependencyCache, Hold } from "../../environments/dependency-cache.js";
import type { Mount } from "./engine/engine.js";
import type { SandboxEnvironment } from "./specs/sandbox-spec.js";
import { toolchainMountPath } from "./specs/setup-spec.js";

const { home, workspace } = SANDBOX;

const TOOLCHAIN_ENV: Partial<Record<ToolchainName, Record<string, string>>> = {
  // So that an addon is built against these headers, and none are downloaded.
  node: { npm_config_nodedir: toolchainMountPath("node") },
  // The package's own defaults name conda's compilers, which are left out for the image's.
  go: { CC: "gcc", CXX: "g++", CGO_ENABLED: "1", GOTOOLCHAIN: "local" },
  java: { JAVA_HOME: `${toolchainMountPath("java")}/lib/jvm` },
};

/** Without these, a tool would look for the network first, and wait or fail. */
const OFFLINE_ENV = {
  npm_config_fetch_retries: "0",
  pnpm_config_verify_deps_before_run: "false",
  YARN_NODE_LINKER: "node-modules",
  GOPROXY: "off",
  CARGO_NET_OFFLINE: "true",
  MAVEN_ARGS: "--batch-mode --offline",
};

/** The toolchains, read-only, and PATH: the same for set-up, agents and checks. */
export function withToolchains(cache: DependencyCache, { toolchains }: Hold): SandboxEnvironment {
  const installed = toolchains.filter(({ id }) => cache.entry(id)?.report.version);
  return {
    mounts: installed.map(({ tool, id }) => ({
      source: join(cache.dir(id), "prefix"),
      target: toolchainMountPath(tool),
    })),
    env: Object.assign({ pnpm_config_pm_on_fail: "ignore" }, ...installed.map(({ tool }) => TOOLCHAIN_ENV[tool])),
    path: [
      ...[".local/bin", "go/bin", ".cargo/bin"].map((folder) => `${home}/${folder}`),
      ...installed.map(({ tool }) => `${toolchainMountPath(tool)}/commands`),
    ],
  };
}

/**
 * The run's checkout is itself the upper layer over what set-up left in its workspace. So every change lies in the
 * checkout, where collection looks, and nothing of set-up's does unless the run rewrote it.
 */
function overlays(layersDir: string, uppersDir: string, checkout: string): Mount[] {
  const work = (name: string): string => ensureDir(join(uppersDir, name), 0o700);
  const overWorkspace = { upper: checkout, work: work("workspace-work") };
  // The merged folder has the upper one's mode. Build caches touch each file that they use.
  const overHome = { upper: ensureDir(join(uppersDir, "home"), 0o777), work: work("home-work"), metacopy: true };
  return [
    { source: join(layersDir, "run", WORKSPACE_FOLDER), target: workspace, writable: true, overlay: overWorkspace },
    { source: join(layersDir, "home"), target: home, writable: true, overlay: overHome },
  ];
}

/** What an agent or a check gets of the environment that its run holds. */
export function environmentForRun(
  cache: DependencyCache,
  run: string,
  hold: Hold,
  checkout: string,
): SandboxEnvironment {
  const tools = withToolchains(cache, hold);
  const { project } = hold;
  const folder = project && cache.entry(project)?.venv;
  const venv = folder && `${workspace}/${folder}`;
  return {
    mounts: [...(project ? overlays(cache.dir(project), cache.uppersDir(run), checkout) : []), ...tools.mounts],
    // `uv run` would otherwise look for the pinned Python and begin with a sync.
    env: { ...tools.env, ...OFFLINE_ENV, ...(venv && { VIRTUAL_ENV: venv, UV_NO_SYNC: "1", UV_PYTHON: venv }) },
    path: [...(venv ? [`${venv}/bin`] : []), ...tools.path],
  };
}
