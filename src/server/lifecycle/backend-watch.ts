import type { SandboxEnd } from "../../contract/internal/launcher-api.js";
import type { BackendFailure } from "../model-servers/io.js";
import { claimOf } from "../scheduler/pools.js";
import type { Run } from "../store/records.js";
import type { Drive } from "./drive.js";
import type { DetailedFailure } from "./judge.js";

function findingOf(failure: BackendFailure | undefined): DetailedFailure | undefined {
  return failure && { kind: "backend_unavailable", message: failure.message, detail: failure.detail };
}

/** Resolves with the reason to stop once the run's model has died, and with nothing once `over` fires. */
export async function watchBackend(drive: Drive, run: Run, over: AbortSignal): Promise<DetailedFailure | undefined> {
  return findingOf(await drive.backends.lost(claimOf(run), over));
}

/** An agent may give up on a dead model before the watch has seen it die. */
export async function backendLoss(drive: Drive, run: Run, end: SandboxEnd): Promise<DetailedFailure | undefined> {
  return end.exit_code === 0 ? undefined : findingOf(await drive.backends.diagnose(claimOf(run)));
}
