import { AgentboxError } from "../../contract/errors.js";
import { type Mirror, uploadMirrorId } from "../../contract/internal/mirror-api.js";
import type { UploadedCommits } from "../../contract/public/upload-api.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Conversation } from "../store/records.js";
import { uploadedMirror } from "./repository-source.js";

/** The task's mirror with the client's HEAD as it is now, if the client is in the task's repository. */
export function mirrorWithClientHead(
  { repository }: Conversation,
  upload: UploadedCommits | undefined,
): Mirror | undefined {
  const { mirror } = repository;
  const isSame = upload?.head !== undefined && mirror?.id === uploadMirrorId(upload.repository);
  return isSame ? uploadedMirror(mirror.name, upload) : undefined;
}

/** The same, and a HEAD that was not uploaded is refused. */
export async function requireMirrorWithClientHead(
  launcher: LauncherClient,
  conversation: Conversation,
  upload: UploadedCommits | undefined,
): Promise<Mirror | undefined> {
  const mirror = mirrorWithClientHead(conversation, upload);
  const isNew = mirror && mirror.head?.commit !== conversation.repository.mirror?.head?.commit;
  if (isNew) await launcher("resolve_repo", { user: conversation.user, mirror, ref: "HEAD" });
  return mirror;
}

/**
 * The commit that the user has moved a task's branch to in their own checkout, if they have. A local branch that only
 * lacks the last result has not been moved.
 */
export async function findMovedLocalTip(
  launcher: LauncherClient,
  conversation: Conversation,
  upload: UploadedCommits | undefined,
): Promise<string | undefined> {
  const { user, handle, branch, tip, fetched, repository } = conversation;
  const local = upload?.branch_tip;
  if (!upload || local === undefined || local === tip) return undefined;
  if (repository.mirror?.id !== uploadMirrorId(upload.repository)) {
    const sentence = `${handle} did not begin from an upload of this repository, so it cannot take your commits on ${branch}.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  const { against_branch } = await launcher("resolve_repo", { user, mirror: repository.mirror, ref: local, branch });
  if (tip === undefined || fetched?.[branch] === tip || against_branch === "ahead") return local;
  if (against_branch === "behind") return undefined;
  const sentence = `Your ${branch} has commits of its own, but lacks the task's last result; run \`agentbox fetch ${handle}\` first.`;
  throw new AgentboxError("wrong_state", sentence);
}
