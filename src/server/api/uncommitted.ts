import type { Warning } from "../../contract/public/results.js";
import { whileCapturing } from "../lifecycle/captures.js";
import { requireRoom } from "../lifecycle/room.js";
import { planProject } from "../projects/project.js";
import { LOCKFILE_CHANGED } from "../projects/project-warnings.js";
import type { Conversation } from "../store/records.js";
import type { Call } from "./call.js";

type Beginning = Required<Pick<Conversation, "handle" | "repository" | "trusted" | "headBranch">>;

/**
 * Commits the user's working tree in a new conversation's store, and lets `accept` begin on that commit. It is done
 * before the call answers, since the user then goes on editing. A refusal leaves nothing behind.
 */
export async function withUncommitted<T>(
  call: Call,
  { handle, repository, trusted, headBranch }: Beginning,
  accept: (commit: string, warnings: Warning[]) => T,
): Promise<T> {
  const ref = { user: call.user, handle };
  requireRoom(call);
  return whileCapturing(call, ref, async () => {
    const head = { commit: trusted, branch: headBranch };
    await call.launcher("snapshot", { ...ref, repository, commit: trusted, head });
    const { commit, manifests, warnings } = await call.launcher("capture_uncommitted", {
      ...ref,
      repository,
      parent: trusted,
    });
    const plan = manifests && planProject(call.config, { ...manifests, repository: repository.common_dir });
    return accept(commit, plan?.warnings.includes(LOCKFILE_CHANGED) ? [...warnings, LOCKFILE_CHANGED] : warnings);
  });
}
