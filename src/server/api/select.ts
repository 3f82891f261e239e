import { AgentboxError } from "../../contract/errors.js";
import type { Selector } from "../../contract/requests.js";
import type { Invocation } from "../store/records.js";
import type { Call } from "./call.js";

/** The caller's delegation that a selector names now. Someone else's is as unknown as one that never was. */
export function selectInvocation({ store, user }: Call, { handle, invocation_id }: Selector): Invocation {
  if ((handle === undefined) === (invocation_id === undefined)) {
    throw new AgentboxError("invalid_request", "Give exactly one of handle and invocation_id.");
  }
  const id = handle === undefined ? invocation_id?.toLowerCase() : store.conversations.find(handle)?.latestInvocation;
  const invocation = id === undefined ? undefined : store.invocations.find(id);
  if (invocation?.user === user && invocation.job.type === "agent") return invocation;
  const named = handle === undefined ? "the invocation_id" : "the handle";
  throw new AgentboxError(
    "not_found",
    `No task has ${named} ${JSON.stringify(handle ?? invocation_id)}; list_delegations (agentbox list) shows yours.`,
  );
}
