import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../contract/config/schema.js";
import { layoutOf } from "../../contract/layout.js";
import { SANDBOX } from "../../contract/sandbox.js";
import { ioMounts } from "./init.js";
import { type SandboxInput, type SandboxPlan, sandboxPlan } from "./sandbox.js";

const EXTRA_CAS = "/.agentbox/extra-cas.pem";
const ALL_CAS = "/tmp/cas.pem";
const SYSTEM_CAS = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt";

/** They lead what a package manager copied from the workspace back to its files. Arguments, so any image has them. */
export const LINK_SCRIPTS: string[] = ["link-node.cjs", "link-python.py"].map((name) =>
  readFileSync(new URL(`../../../images/setup/${name}`, import.meta.url), "utf8"),
);
const LINK = 'if hash node 2>&-; then node -e "$1"; fi && if hash python3 2>&-; then python3 -I -c "$2"; fi';

function allSetTo(value: string, names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, value]));
}

const SETUP_ENV = {
  ...allSetTo(SANDBOX.baseUrl, ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]),
  CI: "true",
  // What only reports, and would show up as a refused host.
  ...allSetTo("false", ["npm_config_audit", "npm_config_fund", "npm_config_update_notifier"]),
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
  // A downloaded Python would lie in the home folder, which is not kept.
  UV_PYTHON_DOWNLOADS: "never",
  UV_LINK_MODE: "copy",
};

/** Node adds its file to the system's authorities. The others replace them, so they get both in one file. */
const CA_ENV = {
  NODE_EXTRA_CA_CERTS: EXTRA_CAS,
  ...allSetTo(ALL_CAS, ["SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"]),
  CARGO_HTTP_CAINFO: ALL_CAS,
};

export interface SetupInput extends Pick<SandboxInput, "run" | "image" | "imageEnv" | "mounts"> {
  command: string;
  /** PEM text. */
  extraCas?: string | undefined;
}

/** A sandbox with no agent and no token, whose socket is the set-up proxy. */
export function setupPlan(config: Config, { command, extraCas, ...input }: SetupInput): SandboxPlan {
  const layout = layoutOf(config.data_dir);
  const runDir = layout.runDir(input.run);
  const { timeout, env } = config.setup;
  const joinCas = extraCas ? `cat ${SYSTEM_CAS} ${EXTRA_CAS} >${ALL_CAS} 2>/dev/null; ` : "";
  return sandboxPlan(
    config,
    { ...input, env: {}, timeoutMs: timeout },
    {
      maxTimeoutMs: timeout,
      // With -e, so that a failure on any line keeps a half-made install out of the cache.
      argv: ["bash", "-c", `${joinCas}bash -e -c -- "$0" && ${LINK}`, command, ...LINK_SCRIPTS],
      env: { ...SETUP_ENV, ...(extraCas && CA_ENV), ...env },
      mounts: [
        ...ioMounts(runDir, ["stdout", "status"]),
        { source: layout.socketDir(input.run), target: SANDBOX.socketDir },
        ...(extraCas ? [{ source: join(runDir, "extra-cas.pem"), target: EXTRA_CAS }] : []),
      ],
      init: { stdoutBytes: config.limits.stderr, relay: true },
      files: extraCas ? { "extra-cas.pem": extraCas } : {},
    },
  );
}
