import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { EnvHttpProxyAgent, request as httpRequest } from "undici";
import type { EnvVariables } from "../../config/locate.js";
import { detectCargoRegistries } from "./package-managers/cargo.js";
import { detectCondaRegistries } from "./package-managers/conda.js";
import {
  type DetectedSettings,
  type DetectionContext,
  nonEmptyStrings,
  type RegistrySettings,
  trimEndSlash,
} from "./package-managers/detector-helpers.js";
import { detectGoRegistries } from "./package-managers/go.js";
import { detectMavenRegistries } from "./package-managers/maven.js";
import { detectNodeRegistries } from "./package-managers/node.js";
import { detectPythonRegistries } from "./package-managers/python.js";
import { isUrlWithoutLogin } from "./setup-proposal.js";

const PROGRAM_TIMEOUT_MS = 20_000;
const REQUEST_TIMEOUT_MS = 4000;
const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;
const QUIET = { COREPACK_ENABLE_NETWORK: "0", npm_config_update_notifier: "false", npm_config_logs_max: "0" };

/** The folders for added CA certificates, and the system bundle that then holds them, which Go and Java use. */
const SYSTEM_AUTHORITIES = {
  "/usr/local/share/ca-certificates": "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/ca-trust/source/anchors": "/etc/pki/tls/certs/ca-bundle.crt",
};

function createProgramRunner(cwd: string, env: EnvVariables): DetectionContext["run"] {
  return ([program = "", ...args], more = {}) =>
    new Promise((resolve) => {
      const options = { cwd, env: { ...env, ...QUIET, ...more }, timeout: PROGRAM_TIMEOUT_MS };
      execFile(program, args, { ...options, maxBuffer: MAX_OUTPUT_BYTES }, (error, stdout, stderr) =>
        resolve({ ok: !error, stdout, stderr }),
      ).stdin?.end();
    });
}

const request: DetectionContext["request"] = async (method, base, path) => {
  if (!isUrlWithoutLogin(base)) return undefined;
  const url = `${trimEndSlash(base)}/${path}`;
  let dispatcher: EnvHttpProxyAgent | undefined;
  try {
    dispatcher = new EnvHttpProxyAgent({ maxResponseSize: MAX_OUTPUT_BYTES });
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const { statusCode, headers, body } = await httpRequest(url, { method, dispatcher, signal });
    const text = await body.text();
    return { location: nonEmptyStrings(headers.location).join(""), body: statusCode === 200 ? text : "" };
  } catch {
    return undefined;
  } finally {
    await dispatcher?.destroy();
  }
};

function systemCaBundles(env: EnvVariables): string[] {
  const added = Object.entries(SYSTEM_AUTHORITIES).filter(([from]) => existsSync(from) && readdirSync(from).length > 0);
  return nonEmptyStrings(
    env.SSL_CERT_FILE,
    env.REQUESTS_CA_BUNDLE,
    env.CURL_CA_BUNDLE,
    added.map(([, bundle]) => bundle),
  );
}

/**
 * What this host's package managers are set to use. A missing one is skipped. Unless `offline`, an index is
 * asked for the host of its downloads, which no setting names.
 */
export async function detectRegistrySettings(env: EnvVariables, { offline = false } = {}): Promise<RegistrySettings> {
  const scratch = mkdtempSync(join(tmpdir(), "agentbox-init-"));
  const [cwd, home] = [join(scratch, "empty"), env.HOME || homedir()];
  // npm looks for a project's settings in the nearest folder that has this one.
  mkdirSync(join(cwd, "node_modules"), { recursive: true });
  const context: DetectionContext = {
    ...{ env, home, scratch, configHome: env.XDG_CONFIG_HOME || join(home, ".config") },
    run: createProgramRunner(cwd, env),
    request: offline ? () => Promise.resolve(undefined) : request,
  };
  const found: DetectedSettings[] = await Promise.all(
    [
      detectNodeRegistries,
      detectPythonRegistries,
      detectGoRegistries,
      detectCargoRegistries,
      detectMavenRegistries,
      detectCondaRegistries,
    ].map((find) => find(context)),
  ).finally(() => rmSync(scratch, { recursive: true, force: true }));
  return {
    addresses: Object.assign({}, ...found.map(({ addresses }) => addresses)),
    settings: Object.assign({}, ...found.map(({ settings }) => settings)),
    otherAddresses: found.flatMap(({ otherAddresses = [] }) => otherAddresses),
    logins: found.flatMap(({ logins = [] }) => logins),
    caBundles: [...found.flatMap(({ caBundles = [] }) => caBundles), ...systemCaBundles(env)],
    absent: found.flatMap(({ absent = [] }) => absent),
  };
}
