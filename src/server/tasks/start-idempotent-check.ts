import type { ApiCall } from "../access/caller.js";
import type { CheckJob, Conversation, Invocation } from "../store/records.js";
import { unusedTaskHandle } from "./task-handles.js";
import { type AdmissionDeps, storeAndStartInvocation } from "./validate-and-start.js";

/** A repository that has been resolved already. */
export type CheckTarget = Omit<Conversation, "handle" | "user" | "branch" | "latestInvocation"> & {
  branchPrefix: string;
};

/** Starts an ordinary check of the target's `base`, which `key` finds again. */
export function startIdempotentCheck(
  deps: AdmissionDeps,
  call: ApiCall,
  { branchPrefix, ...origin }: CheckTarget,
  job: CheckJob,
  key: string,
): Invocation {
  const handle = unusedTaskHandle(deps.store);
  const conversation = { ...origin, handle, user: call.user, branch: `${branchPrefix}${handle}` };
  const { repository, base } = origin;
  const draft = { job, subject: "", repository, base, warnings: [], idempotency: { key, digest: key } };
  return storeAndStartInvocation(deps, call, { conversation, draft });
}
