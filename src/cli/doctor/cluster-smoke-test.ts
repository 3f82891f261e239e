import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createClient } from "../../client/client.js";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import { readConfigAsWritten } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { hasCode } from "../../contract/errors.js";
import { type Diagnostic, diagnosticFromError, skippedDiagnostic } from "../../contract/internal/diagnostics.js";
import { serveSteps } from "../../helper/step-server/serve-steps.js";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";
import {
  createSmokeTestRepository,
  delegateSmokeTestTask,
  SMOKE_TEST_BASE_CONFIG,
  writeSmokeTestConfig,
} from "./smoke-test.js";
import { TemporaryProcesses } from "./temporary-processes.js";

/** A volume must be made, and the node may have to pull the sandbox image. */
const DEFAULT_WAIT_MS = 300_000;
const ADVICE = "Deal with any warning above, and see `kubectl get events`.";

function writeClusterConfig(dir: string, config: Config): string {
  // As written, since a parsed duration would be read as minutes.
  const { executor, kubernetes, sandbox, agents, image_registry, image_digests } = readConfigAsWritten(config.file);
  const settings = { ...SMOKE_TEST_BASE_CONFIG, executor, kubernetes, sandbox, agents, image_registry, image_digests };
  const file = join(dir, "cluster.yaml");
  writeFileSync(file, JSON.stringify(settings));
  return file;
}

async function runTrial(dir: string, config: Config, signal: AbortSignal, waitMs: number): Promise<Diagnostic> {
  const layout = dataDirLayout(dataDirLayout(config.data_dir).trialDataDir);
  const repo = createSmokeTestRepository(dir);
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT } = process.env;
  await using processes = new TemporaryProcesses(writeClusterConfig(dir, config), layout.dataDir);
  await Promise.all([
    // With a host's config it opens no port. The real gateway's port leads to its sockets.
    processes.start("gateway", { configFile: writeSmokeTestConfig(dir, undefined) }),
    processes.start("launcher", { variables: { KUBECONFIG, KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT } }),
    processes.start("server"),
  ]);
  using _steps = await serveSteps(layout.stepSocket, { program: join(PACKAGE_ROOT, "dist", "helper", "bundle.cjs") });
  const { call } = createClient({ url: `unix:${layout.controlSocket("server")}`, token: "", env: {}, upload: true });
  return await delegateSmokeTestTask(call, { repo, signal, waitMs, advice: ADVICE });
}

/** One real delegation by upload, through a second agentbox beside the control pod's. Its pods have labels of their own. */
export async function runClusterSmokeTest(
  config: Config,
  signal: AbortSignal,
  waitMs = DEFAULT_WAIT_MS,
): Promise<Diagnostic> {
  let dir: string | undefined;
  try {
    dir = mkdtempSync(join(realpathSync(tmpdir()), "agentbox-doctor-"));
    const diagnostic = await runTrial(dir, config, signal, waitMs);
    // Otherwise a pod or a volume may be left, which the next trial finds in these records and removes.
    if (diagnostic.status === "ok") rmSync(dataDirLayout(config.data_dir).trialDataDir, { recursive: true });
    return diagnostic;
  } catch (error) {
    if (hasCode(error, "already_running")) return skippedDiagnostic("delegation", "Another doctor is running it.");
    return diagnosticFromError("delegation", error, ADVICE);
  } finally {
    if (dir) rmSync(dir, { recursive: true, force: true });
  }
}
