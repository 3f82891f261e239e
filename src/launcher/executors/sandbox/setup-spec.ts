import { join } from "node:path";
import { dataDirLayout, MAX_SETUP_OUTPUT_BYTES } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { setupEnvFor } from "../../../config/setup-and-registries.js";
import type { SetupStep, Toolchain } from "../../../contract/internal/environment-api.js";
import { SANDBOX_LAYOUT, toolchainSandboxPath } from "../../../contract/internal/sandbox-paths.js";
import { toStrictBashScript } from "../../../shell/strict-command.js";
import { SETUP_SCRIPTS } from "../../shipped-files.js";
import { initFileMounts } from "./init-process.js";
import { planSandbox, type SandboxPlan, type SandboxPlanInput } from "./sandbox-spec.js";

const SCRIPTS_DIR = "/.agentbox/setup";

/** Optional steps are stopped this far into `setup.timeout`, so that what the others installed can still be kept. */
const OPTIONAL_SHARE = 0.9;

function allSetTo(value: string, names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, value]));
}

const SETUP_ENV = {
  ...allSetTo(SANDBOX_LAYOUT.baseUrl, ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]),
  // These features only report, and would show up as refused hosts.
  ...allSetTo("false", ["npm_config_audit", "npm_config_fund", "npm_config_update_notifier"]),
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
  // Python comes from the image or a toolchain.
  UV_PYTHON_DOWNLOADS: "never",
  UV_LINK_MODE: "copy",
};

interface SetupSandboxInput extends SandboxPlanInput {
  /** Whose private registries it may read. */
  user: string;
  /** PEM text. */
  extraCas?: string | undefined;
}

/** A sandbox with no agent and no token, whose socket is the set-up proxy. */
export function planSetupSandbox(config: Config, input: SetupSandboxInput, steps: SetupStep[]): SandboxPlan {
  const layout = dataDirLayout(config.data_dir);
  const runDir = layout.runDir(input.run);
  const { timeout } = config.setup;
  const scripts = { ...SETUP_SCRIPTS, "extra-cas.pem": input.extraCas ?? "" };
  const optionalSeconds = `${Math.ceil((timeout * OPTIONAL_SHARE) / 1000)}`;
  const stepArguments = steps.flatMap(({ need, name, folder, command }) => [
    need,
    name,
    folder,
    need === "required" ? toStrictBashScript(command) : command,
  ]);
  return planSandbox(config, input, {
    timeoutMs: timeout,
    argv: ["bash", `${SCRIPTS_DIR}/run-steps.sh`, optionalSeconds, ...stepArguments],
    env: { ...SETUP_ENV, ...setupEnvFor(config, input.user) },
    mounts: [
      ...initFileMounts(runDir, ["stdout", "status"]),
      { source: layout.socketDir(input.run), target: SANDBOX_LAYOUT.socketDir },
      { source: join(runDir, "setup"), target: SCRIPTS_DIR },
    ],
    init: { stdoutBytes: MAX_SETUP_OUTPUT_BYTES, relay: !input.hasRelay },
    files: Object.fromEntries(Object.entries(scripts).map(([name, text]) => [`setup/${name}`, text])),
  });
}

/** Installs into `prefix`. A user's registry can only supply the installer, whose checksum is fixed. */
export function planToolchainSandbox(
  config: Config,
  input: SetupSandboxInput,
  { tool, versions }: Toolchain,
  prefix: string,
): SandboxPlan {
  const target = toolchainSandboxPath(tool);
  const command = `python3 -I ${SCRIPTS_DIR}/install-toolchain.py ${tool} ${target} ${versions.map((each) => `'${each}'`).join(" ")}`;
  const mounts = [...input.mounts, { source: prefix, target, writable: true }];
  return planSetupSandbox(config, { ...input, mounts }, [{ need: "optional", name: tool, folder: "", command }]);
}
