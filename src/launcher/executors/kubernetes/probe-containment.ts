import { z } from "zod";
import { isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import { retry } from "../../../util/retry.js";
import { HELPER_CONTAINER, probePodManifest } from "./manifests.js";
import { areAllContainersRunning } from "./pod-status.js";
import type { StartRunDeps } from "./start-run.js";

const RETRY_MS = 1000;

/** Tests the network of a pod with a run's labels, as each run's pod does before its sandbox starts. */
export async function probeContainment(parts: StartRunDeps, run: string, signal: AbortSignal): Promise<void> {
  const { config, cluster, pods, images } = parts;
  const manifest = probePodManifest(config, { run, helperImage: images.builtIn.helper });
  const name = manifest.metadata?.name ?? "";
  const probe = await parts.findGateway();
  await pods.synced();
  await cluster.createPod(manifest);
  let waitReason: unknown;
  try {
    await retry(() => pods.untilStarted(name, areAllContainersRunning, signal), {
      signal,
      delayMs: (error) => {
        waitReason = error;
        return isDaemonOrEngineUnavailable(error) && pods.get(name) ? RETRY_MS : undefined;
      },
    });
    waitReason = undefined;
    await pods.use(
      name,
      HELPER_CONTAINER,
      (commands) => commands.step("probe-network", probe, z.object({}), true),
      signal,
    );
  } catch (error) {
    throw signal.aborted && waitReason ? waitReason : error;
  } finally {
    await pods.delete(name);
  }
}
