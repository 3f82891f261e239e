import type { Warning } from "../../contract/public/results.js";
import { assertFreeSpace } from "../lifecycle/step-retries.js";
import { trackCapture } from "../maintenance/abandoned-captures.js";
import { planProject } from "../projects/plan-project.js";
import { LOCKFILE_CHANGED_WARNING } from "../projects/project-warnings.js";
import type { Conversation } from "../store/records.js";
import type { Call } from "./call.js";

type NewConversation = Required<Pick<Conversation, "handle" | "repository" | "trusted" | "headBranch">>;

/**
 * Commits the user's working tree in a new conversation's store, and lets `accept` begin on that commit. It is done
 * before the call answers, since the user then goes on editing. A refusal leaves nothing behind.
 */
export async function captureUncommittedChanges<T>(
  call: Call,
  { handle, repository, trusted, headBranch }: NewConversation,
  accept: (commit: string, warnings: Warning[]) => T,
): Promise<T> {
  const ref = { user: call.user, handle };
  assertFreeSpace(call);
  return trackCapture(call, ref, async () => {
    const head = { commit: trusted, branch: headBranch };
    await call.launcher("snapshot", { ...ref, repository, commit: trusted, head });
    const { commit, manifests, warnings } = await call.launcher("capture_uncommitted", {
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
