import type { Warning } from "../../contract/public/results.js";
import type { ApiCall } from "../access/caller.js";
import { assertFreeSpace } from "../lifecycle/free-space.js";
import type { CaptureDeps } from "../maintenance/abandoned-captures.js";
import { trackCapture } from "../maintenance/abandoned-captures.js";
import { planProject } from "../projects/plan-project.js";
import { LOCKFILE_CHANGED_WARNING } from "../projects/project-warnings.js";
import type { Conversation } from "../store/records.js";

type NewConversation = Required<Pick<Conversation, "handle" | "repository" | "trusted" | "headBranch">>;

/**
 * Commits the user's working tree to a new conversation's object store, and calls `accept` with that commit. This
 * happens before the call returns, since the user then goes on editing. A refusal leaves nothing behind.
 */
export async function captureUncommittedChanges<T>(
  deps: CaptureDeps,
  call: ApiCall,
  { handle, repository, trusted, headBranch }: NewConversation,
  accept: (commit: string, warnings: Warning[]) => T,
): Promise<T> {
  const ref = { user: call.user, handle };
  assertFreeSpace({ config: call.config, layout: deps.layout });
  return trackCapture(deps, ref, async () => {
    const head = { commit: trusted, branch: headBranch };
    await deps.launcher("snapshot", { ...ref, repository, commit: trusted, head });
    const { commit, manifests, warnings } = await deps.launcher("capture_uncommitted", {
      ...ref,
      repository,
      parent: trusted,
    });
    const plan = manifests && planProject(call.config, { ...manifests, repository: repository.common_dir });
    return accept(
      commit,
      plan?.warnings.includes(LOCKFILE_CHANGED_WARNING) ? [...warnings, LOCKFILE_CHANGED_WARNING] : warnings,
    );
  });
}
