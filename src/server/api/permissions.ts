import { AgentboxError } from "../../contract/errors.js";
import { ADMIN_WITHOUT_USER } from "../access/caller.js";
import type { Call } from "../tasks/call.js";

type Route<Request, Answer> = (call: Call, request: Request) => Answer;

/** Marks an operation that only an admin may call. */
export function adminOnly<Request, Answer>(route: Route<Request, Answer>): Route<Request, Answer> {
  return (call, request) => {
    if (!call.admin) throw new AgentboxError("forbidden", "Only an admin may do this; use an admin's token.");
    return route(call, request);
  };
}

/** Marks an operation on the caller's own repositories. */
export function usersOnly<Request, Answer>(route: Route<Request, Answer>): Route<Request, Answer> {
  return (call, request) => {
    if (call.user !== ADMIN_WITHOUT_USER) return route(call, request);
    const sentence =
      "This admin token is no user's, so it has no repositories; use one from `agentbox token create USER`.";
    throw new AgentboxError("forbidden", sentence);
  };
}

/** An admin acts on someone's conversation as that user: with their uid, roots, models and caps. */
export function asTaskOwner(call: Call, handle: string | undefined): Call {
  const user = call.admin && handle !== undefined && call.store.conversations.find(handle)?.user;
  return user ? { ...call, user } : call;
}
