import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import type { GcResult } from "../../contract/public/maintenance-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import { errorMessage } from "../../util/errors.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Store } from "../store/store.js";
import { type BranchOwner, listConversationsOfMirror, listUnfetchedBranches } from "../transfers/mirrored-work.js";

interface MirrorPass {
  before: number;
  dryRun: boolean;
  /** The tasks that this pass removed, or would have. */
  removedTasks: Set<string>;
}

/** Removes the mirrors that have not been used since `before` and that no task needs, and repacks the others. */
export async function garbageCollectMirrors(
  { store, launcher, log }: Pick<ServiceContext, "log"> & { store: Store; launcher: LauncherClient },
  { before, dryRun, removedTasks }: MirrorPass,
  signal: AbortSignal,
): Promise<Pick<GcResult, "mirrors" | "mirror_bytes">> {
  // A task that has not been cleaned up may be running, and can be followed up.
  const needsMirror = (task: BranchOwner): boolean =>
    !removedTasks.has(task.handle) && (!task.closedAt || listUnfetchedBranches(store, task).length > 0);
  let [mirrors, mirror_bytes] = [0, 0];
  for (const { user, id, used_at, bytes } of (await launcher("list_mirrors", {}, signal)).mirrors) {
    try {
      if (used_at > before || listConversationsOfMirror(store, user, id).some(needsMirror)) {
        if (!dryRun) await launcher("repack_mirror", { user, id }, signal);
      } else if (dryRun || (await launcher("remove_mirror", { user, id, unused_since: before }, signal)).removed) {
        mirrors++;
        mirror_bytes += bytes;
      }
    } catch (error) {
      if (signal.aborted || isDaemonOrEngineUnavailable(error)) throw error;
      log.warn({ user, mirror: id }, `a mirror was not tidied: ${errorMessage(error)}`);
    }
  }
  return mirrors > 0 ? { mirrors, mirror_bytes } : {};
}
