import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadConfig } from "../../config/load.js";
import { findUser, gatewaySecretVariables } from "../../config/lookup.js";
import type { Config } from "../../config/schema.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import type { GatewayApi } from "../../contract/internal/gateway-api.js";
import type { LauncherApi } from "../../contract/internal/launcher-api.js";
import { OWNER } from "../../contract/names.js";
import { messageOf } from "../../util/errors.js";
import { shellQuote } from "../../util/shell-quote.js";
import { checkConfiguredUser, checkSandboxUid, hostAccounts } from "./check-accounts.js";
import { diagnoseDaemon, probeDaemonSockets } from "./check-daemon.js";
import { checkFolderPermissions, checkFreeDiskSpace, checkSocketPaths } from "./check-folders.js";
import { runSmokeTest, writeSmokeTestConfig } from "./smoke-test.js";
import { createProcessClient, TemporaryProcesses } from "./temporary-processes.js";

/** A sandbox cannot start while one of these fails. */
const CHECKS_NEEDED_FOR_SANDBOX = ["engine", "seccomp", "limits", "runtime", "images"];
/** Keeps the smoke test's socket paths within the length limit. */
const MAX_TMPDIR_BYTES = 50;
const RESTART = "Restart agentbox, so that it has this version and this config.";

async function checkModelsAndRegistries(
  config: Config,
  gatewayIsUp: boolean,
  processes: TemporaryProcesses,
): Promise<Diagnostic[]> {
  // A running gateway has the service's keys, which this shell may lack.
  const gateway = gatewayIsUp
    ? createProcessClient<GatewayApi>("gateway", config.data_dir)
    : await processes.start<GatewayApi>("gateway", environmentOptions(config));
  const each = Object.keys(config.models).map((model) =>
    gateway("examine_model", { model }).then(
      ({ findings }) => findings,
      (error) => [
        warningDiagnostic(`model ${model}`, `The gateway could not look at it: ${messageOf(error)}`, RESTART),
      ],
    ),
  );
  if (Object.keys(config.setup.registries).length > 0) {
    each.push(
      gateway("examine_registries", {}).then(
        ({ findings }) => findings,
        (error) => [
          warningDiagnostic("registries", `The gateway could not look at them: ${messageOf(error)}`, RESTART),
        ],
      ),
    );
  }
  return (await Promise.all(each)).flat();
}

function environmentOptions(config: Config | undefined): Parameters<TemporaryProcesses["start"]>[1] {
  const keyVariables = config ? gatewaySecretVariables(config) : [];
  return { keyVariables, variables: config ? { AGENTBOX_REPOS_ROOT: process.env.AGENTBOX_REPOS_ROOT } : {} };
}

/** The checks that need a launcher or a gateway. The engine is checked even without a config. */
async function checkEngineAndModels(
  dir: string,
  config: Config | undefined,
  gatewayIsUp: boolean,
): Promise<Diagnostic[]> {
  await using processes = new TemporaryProcesses(config?.file ?? writeSmokeTestConfig(dir, undefined), join(dir, "e"));
  const broken = (check: string, error: unknown): Diagnostic[] => [
    diagnosticFromError(check, error, "Reinstall agentbox."),
  ];
  const engine = processes
    .start<LauncherApi>("launcher", environmentOptions(config))
    .then(async (launcher) => (await launcher("examine_engine", {})).findings)
    .catch((error) => broken("engine", error));
  const models = config
    ? checkModelsAndRegistries(config, gatewayIsUp, processes).catch((error) => broken("models", error))
    : [];
  return (await Promise.all([engine, models])).flat();
}

function removeScratch(dir: string): Diagnostic[] {
  try {
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    return [];
  } catch {
    return [
      warningDiagnostic(
        "delegation",
        `Its files in ${dir} could not be removed.`,
        `Run \`sudo rm -r ${shellQuote(dir)}\`.`,
      ),
    ];
  }
}

/** Runs every check in order. Nothing is written outside one temporary folder. */
export async function* runDoctorChecks(
  configFlag: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<Diagnostic> {
  let config: Config | undefined;
  let gatewayIsUp = false;
  try {
    config = loadConfig(configFlag);
    yield okDiagnostic("config", `${config.file} is valid.`);
  } catch (error) {
    yield diagnosticFromError(
      "config",
      error,
      "Correct the config, or write one with `agentbox init`; docs/configuration.md describes each key.",
    );
    yield skippedDiagnostic("config", "Folders, disk, users and models cannot be checked without it.");
  }
  yield* checkSandboxUid(hostAccounts);
  if (config) {
    yield* [...checkFolderPermissions(config), checkSocketPaths(config), checkFreeDiskSpace(config)];
    for (const name of config.users ? Object.keys(config.users) : [OWNER]) {
      yield* checkConfiguredUser(findUser(config, name), hostAccounts);
    }
    const daemon = await probeDaemonSockets(config.data_dir);
    gatewayIsUp = daemon.gateway === "up";
    yield diagnoseDaemon(daemon);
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
    const diagnostics = await checkEngineAndModels(dir, config, gatewayIsUp);
    yield* diagnostics;
    const blocker = diagnostics.find(
      ({ check, status }) => status === "failed" && CHECKS_NEEDED_FOR_SANDBOX.includes(check),
    );
    if (blocker) yield skippedDiagnostic("delegation", `It cannot run while the check "${blocker.check}" fails.`);
    else if (!signal.aborted) yield await runSmokeTest(dir, config, signal);
  } finally {
    cleanupProblems = removeScratch(dir);
  }
  yield* cleanupProblems;
}
