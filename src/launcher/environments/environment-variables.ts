import type { ToolchainName } from "../../contract/identifiers.js";
import { SANDBOX_LAYOUT, toolchainSandboxPath } from "../../contract/internal/sandbox-paths.js";
import type { EnvironmentLayers } from "../executor-interfaces.js";

const TOOLCHAIN_ENV: Partial<Record<ToolchainName, Record<string, string>>> = {
  // Addons are then built against these headers, and none are downloaded.
  node: { npm_config_nodedir: toolchainSandboxPath("node") },
  // The package's defaults name conda's compilers, but only the image's are installed.
  go: { CC: "gcc", CXX: "g++", CGO_ENABLED: "1", GOTOOLCHAIN: "local" },
  java: { JAVA_HOME: `${toolchainSandboxPath("java")}/lib/jvm` },
};

/** Without these, a tool would try the network first, and wait or fail. */
const OFFLINE_ENV = {
  npm_config_fetch_retries: "0",
  pnpm_config_verify_deps_before_run: "false",
  YARN_NODE_LINKER: "node-modules",
  GOPROXY: "off",
  CARGO_NET_OFFLINE: "true",
  MAVEN_ARGS: "--batch-mode --offline",
};

/** The toolchains with their variables and PATH, which are the same for set-up, agents and checks. */
export function toolchainLayersWithEnv(toolchains: EnvironmentLayers["toolchains"]): EnvironmentLayers {
  return {
    toolchains,
    env: Object.assign({ pnpm_config_pm_on_fail: "ignore" }, ...toolchains.map(({ tool }) => TOOLCHAIN_ENV[tool])),
    path: [
      ...[".local/bin", "go/bin", ".cargo/bin"].map((folder) => `${SANDBOX_LAYOUT.home}/${folder}`),
      ...toolchains.map(({ tool }) => `${toolchainSandboxPath(tool)}/commands`),
    ],
  };
}

/** Adds what an agent or a check needs to use the installed dependencies without a network. */
export function addOfflineVariables(layers: EnvironmentLayers, venvFolder: string | undefined): EnvironmentLayers {
  const venv = venvFolder && `${SANDBOX_LAYOUT.workspace}/${venvFolder}`;
  return {
    ...layers,
    // `uv run` would otherwise look for the pinned Python and begin with a sync.
    env: { ...layers.env, ...OFFLINE_ENV, ...(venv && { VIRTUAL_ENV: venv, UV_NO_SYNC: "1", UV_PYTHON: venv }) },
    path: [...(venv ? [`${venv}/bin`] : []), ...layers.path],
  };
}
