import { existsSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import type { Config } from "../../config/schema.js";
import {
  type Diagnostic,
  diagnosticFromError,
  failedDiagnostic,
  skippedDiagnostic,
} from "../../contract/internal/diagnostics.js";
import type { GatewayApi } from "../../contract/internal/gateway-api.js";
import { launcherApi } from "../../contract/internal/launcher-api.js";
import { createRpcClient } from "../../rpc/client.js";
import { runClusterSmokeTest } from "./cluster-smoke-test.js";
import { diagnoseDaemon, probeDaemonSockets } from "./daemon-checks.js";
import { checkFolderPermissions, checkFreeDiskSpace, checkSocketPaths } from "./folder-checks.js";
import { checkViaGateway } from "./gateway-checks.js";
import { checkHttpListener } from "./http-listener-checks.js";
import { createDaemonRpcClient } from "./temporary-processes.js";

/** A sandbox cannot start while one of these fails. */
const SANDBOX_CHECKS = ["cluster", "rights", "admission", "gateway service", "network policy"];

const runIn = (container: string): string => `\`kubectl exec POD -c ${container} -- agentbox doctor\``;

function checkListenerIfVisible({ http }: Config): Diagnostic[] {
  if (!http.tls || existsSync(http.tls.cert)) return checkHttpListener(http);
  return [skippedDiagnostic("listener", `This container cannot see the certificate; ${runIn("server")} checks it.`)];
}

/** Doctor's checks in a control pod. Only the running launcher and gateway have the login and the keys. */
export async function* runClusterChecks(
  config: Config,
  signal: AbortSignal,
  trialWaitMs: number | undefined,
): AsyncGenerator<Diagnostic> {
  const layout = dataDirLayout(config.data_dir);
  const daemon = await probeDaemonSockets(config.data_dir);
  if (!Object.values(daemon).includes("up")) {
    const message = `With executor: kubernetes, doctor needs the running processes, and none answers in ${config.data_dir}.`;
    yield failedDiagnostic("daemon", message, `Run it in the control pod: ${runIn("launcher")}.`);
    return;
  }
  yield* [...checkFolderPermissions(config), checkSocketPaths(config), checkFreeDiskSpace(config)];
  yield diagnoseDaemon(daemon);
  yield* checkListenerIfVisible(config);

  const launcher = createRpcClient(launcherApi, "launcher", layout.controlSocket("launcher"));
  const ofCluster = await launcher("examine_engine", {}, signal).then(
    ({ findings }) => findings,
    (error) => [diagnosticFromError("cluster", error, "Read the launcher's log.")],
  );
  yield* ofCluster;
  if (daemon.gateway === "up")
    yield* await checkViaGateway(config, createDaemonRpcClient<GatewayApi>("gateway", config.data_dir));

  const blocker = ofCluster.find(({ check, status }) => status === "failed" && SANDBOX_CHECKS.includes(check));
  // That folder is hidden from the containers that lack the launcher's login.
  const hasLogin = existsSync(join(layout.privateDir("launcher"), "lock"));
  if (blocker) yield skippedDiagnostic("delegation", `It cannot run while the check "${blocker.check}" fails.`);
  else if (!hasLogin) yield skippedDiagnostic("delegation", `It needs the launcher's login: run ${runIn("launcher")}.`);
  else if (!signal.aborted) yield await runClusterSmokeTest(config, signal, trialWaitMs);
}
