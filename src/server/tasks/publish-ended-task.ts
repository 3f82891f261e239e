import { AgentboxError } from "../../contract/errors.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { PublishRequest } from "../../contract/public/requests.js";
import type { ApiCall } from "../access/caller.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import { wantsPush } from "../publishing/decide-publishing.js";
import { publishTask, type TaskPublishDeps } from "../publishing/publish-task.js";
import { publishingFields } from "../results/result-without-untrusted.js";
import type { Invocation } from "../store/records.js";
import { applyPublishRequest } from "./admit-publishing.js";

export interface LatePublishDeps extends TaskPublishDeps {
  delegationLog: DelegationLogWriter;
}

/** Publishes a task that has ended, as it asked or as `request` asks now. It tries once, since the caller is waiting. */
export async function publishEndedTask(
  deps: LatePublishDeps,
  call: Pick<ApiCall, "config">,
  invocation: Invocation,
  request: PublishRequest,
): Promise<Invocation> {
  const { store, delegationLog } = deps;
  const { id, user, handle, state, repository } = invocation;
  const asks = request.push || request.pull_request || request.publish_failed;
  if (state === "running" || id !== store.conversations.get(handle).latestInvocation) {
    if (!asks) return invocation;
    const sentence = `Only a task's latest prompt can be published, once it has ended; wait for ${handle}, then deliver it by its handle.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  // Another push would bring back a branch that was deleted after its merge.
  if (!asks && invocation.publishing?.outcome?.status === "published") return invocation;
  const asked = await applyPublishRequest(deps, { config: call.config, user }, invocation, request);
  if (!asked || !wantsPush(asked)) return invocation;
  // Allowing this one failed result says nothing about later ones.
  const { evenIfFailed } = invocation.publishing ?? {};
  const failureAccepted = request.publish_failed ?? asked.failureAccepted;
  const publishing = await publishTask(deps, {
    ...invocation,
    publishing: { ...asked, evenIfFailed, failureAccepted },
  });
  const published = store.transaction(() => {
    const updated = store.invocations.update(id, { publishing });
    const line = { handle, invocation_id: id, repo: repositoryName(repository), ...updated.delivered };
    delegationLog.queue("delivery", user, { ...line, ...publishingFields(updated) });
    return updated;
  });
  delegationLog.flush();
  return published;
}
