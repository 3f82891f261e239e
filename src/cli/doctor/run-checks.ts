import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { findUser, gatewaySecretEnvNames } from "../../config/user-and-model-lookup.js";
import { DEFAULT_USER_NAME } from "../../contract/identifiers.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import type { GatewayApi } from "../../contract/internal/gateway-api.js";
import type { LauncherApi } from "../../contract/internal/launcher-api.js";
import type { RpcClient } from "../../rpc/client.js";
import { shellQuote } from "../../util/shell-quote.js";
import { checkConfiguredUser, checkSandboxUid, hostAccountLookup } from "./account-checks.js";
import { diagnoseDaemon, probeDaemonSockets } from "./daemon-checks.js";
import { checkFolderPermissions, checkFreeDiskSpace, checkSocketPaths } from "./folder-checks.js";
import { checkViaGateway } from "./gateway-checks.js";
import { checkHttpListener } from "./http-listener-checks.js";
import { runSmokeTest, writeSmokeTestConfig } from "./smoke-test.js";
import { createDaemonRpcClient, TemporaryProcesses } from "./temporary-processes.js";

/** A sandbox cannot start while one of these fails. */
const SANDBOX_CHECKS = ["engine", "seccomp", "limits", "runtime", "images"];
/** Keeps the smoke test's socket paths within the length limit. */
const MAX_TMPDIR_BYTES = 50;

async function findGateway(
  config: Config,
  gatewayIsUp: boolean,
  processes: TemporaryProcesses,
): Promise<RpcClient<GatewayApi>> {
  // A running gateway has the service's keys, which this shell may lack.
  return gatewayIsUp
    ? createDaemonRpcClient<GatewayApi>("gateway", config.data_dir)
    : processes.start<GatewayApi>("gateway", environmentOptions(config));
}

function environmentOptions(config: Config | undefined): Parameters<TemporaryProcesses["start"]>[1] {
  const keyVariables = config ? gatewaySecretEnvNames(config) : [];
  return { keyVariables, variables: config ? { AGENTBOX_REPOS_ROOT: process.env.AGENTBOX_REPOS_ROOT } : {} };
}

/** The checks that need a launcher or a gateway. The engine is checked even without a config. */
async function checkViaProcesses(dir: string, config: Config | undefined, gatewayIsUp: boolean): Promise<Diagnostic[]> {
  await using processes = new TemporaryProcesses(config?.file ?? writeSmokeTestConfig(dir, undefined), join(dir, "e"));
  const fix = "Correct that. If the cause is not clear, reinstall agentbox.";
  const engine = processes
    .start<LauncherApi>("launcher", environmentOptions(config))
    .then(async (launcher) => (await launcher("examine_engine", {})).findings)
    .catch((error) => [diagnosticFromError("engine", error, fix)]);
  const models = config
    ? findGateway(config, gatewayIsUp, processes)
        .then((gateway) => checkViaGateway(config, gateway))
        .catch((error) => [diagnosticFromError("models", error, fix)])
    : [];
  return (await Promise.all([engine, models])).flat();
}

function removeScratch(dir: string): Diagnostic[] {
  try {
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    return [];
  } catch {
    const fix = `Run \`sudo rm -r ${shellQuote(dir)}\`.`;
    return [warningDiagnostic("delegation", `Its files in ${dir} could not be removed.`, fix)];
  }
}

/** Runs every check in order. On a host, nothing is written outside one temporary folder. */
export async function* runDoctorChecks(
  configFlag: string | undefined,
  signal: AbortSignal,
  trialWaitMs?: number,
): AsyncGenerator<Diagnostic> {
  let config: Config | undefined;
  let gatewayIsUp = false;
  try {
    config = loadConfig(configFlag);
    yield okDiagnostic("config", `${config.file} is valid.`);
  } catch (error) {
    const fix = "Correct the config, or write one with `agentbox init`; docs/configuration.md describes each key.";
    yield diagnosticFromError("config", error, fix);
    yield skippedDiagnostic("config", "Folders, disk, users and models cannot be checked without it.");
  }
  if (config?.executor === "kubernetes") {
    yield* (await import("./cluster-checks.js")).runClusterChecks(config, signal, trialWaitMs);
    return;
  }
  yield* checkSandboxUid(hostAccountLookup);
  if (config) {
    yield* [...checkFolderPermissions(config), checkSocketPaths(config), checkFreeDiskSpace(config)];
    for (const name of config.users ? Object.keys(config.users) : [DEFAULT_USER_NAME]) {
      yield* checkConfiguredUser(findUser(config, name), hostAccountLookup);
    }
    const daemon = await probeDaemonSockets(config.data_dir);
    gatewayIsUp = daemon.gateway === "up";
    yield diagnoseDaemon(daemon);
    yield* checkHttpListener(config.http);
  }

  let dir: string;
  try {
    const parent = realpathSync(tmpdir());
    dir = mkdtempSync(join(Buffer.byteLength(parent) > MAX_TMPDIR_BYTES ? "/tmp" : parent, "agentbox-doctor-"));
  } catch (error) {
    yield diagnosticFromError("engine", error, "Set TMPDIR to a folder that this user can write.");
    return;
  }
  let cleanupProblems: Diagnostic[];
  try {
    const diagnostics = await checkViaProcesses(dir, config, gatewayIsUp);
    yield* diagnostics;
    const blocker = diagnostics.find(({ check, status }) => status === "failed" && SANDBOX_CHECKS.includes(check));
    if (blocker) yield skippedDiagnostic("delegation", `It cannot run while the check "${blocker.check}" fails.`);
    else if (!signal.aborted) yield await runSmokeTest(dir, config, signal, trialWaitMs);
  } finally {
    cleanupProblems = removeScratch(dir);
  }
  yield* cleanupProblems;
}
