import type { CallContext } from "../../rpc/server.js";
import type { KeyedMutex } from "../../util/keyed-mutex.js";
import type { Caller } from "../access/caller.js";
import type { ServerContext } from "../context.js";
import type { TaskLifecycle } from "../lifecycle/lifecycle.js";

/** What the API's handlers share. */
export interface ApiContext extends ServerContext {
  lifecycle: TaskLifecycle;
  /** Orders the calls that share a conversation's handle, or an idempotency key. */
  locks: KeyedMutex;
}

/** One call of the API. */
export interface Call extends ApiContext, CallContext, Caller {
  calledAt: number;
}
