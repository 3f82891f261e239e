import type { SandboxEnd } from "../../../contract/internal/launcher-api.js";
import type { ModelLoader } from "../../model-servers/model-loader.js";
import type { ModelServerFailure } from "../../model-servers/polling.js";
import { slotRequestForRun } from "../../scheduler/slot-pools.js";
import type { Run } from "../../store/records.js";
import type { DetailedFailure } from "../classify-failure.js";

function toDetailedFailure(failure: ModelServerFailure | undefined): DetailedFailure | undefined {
  return failure && { kind: "backend_unavailable", message: failure.message, detail: failure.detail };
}

/** Resolves with the failure once the run's model server has died, or with undefined once `stopped` fires. */
export async function monitorModelServer(
  modelLoader: ModelLoader,
  run: Run,
  stopped: AbortSignal,
): Promise<DetailedFailure | undefined> {
  return toDetailedFailure(await modelLoader.waitForFailure(slotRequestForRun(run), stopped));
}

/** An agent may give up on a dead model server before the monitor has noticed. */
export async function findModelServerFailure(
  modelLoader: ModelLoader,
  run: Run,
  end: SandboxEnd,
): Promise<DetailedFailure | undefined> {
  return end.exit_code === 0 ? undefined : toDetailedFailure(await modelLoader.checkForFailure(slotRequestForRun(run)));
}
