import { AgentboxError } from "../../contract/errors.js";
import type { LogPage, LogRequest, LogStats, StatsRequest } from "../../contract/public/log-api.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { ApiCall, Caller } from "../access/caller.js";
import { FairSemaphore } from "../scheduler/slot-queue.js";

// To bound memory, the server reads one page at a time for each user, and computes one set of statistics at a time.
const pages = new KeyedMutex();
const sums = new FairSemaphore(1, () => 1);

/** Narrows a request to the lines that its caller may see. */
function restrictToCaller<Request extends StatsRequest>({ admin, user }: Caller, request: Request): Request {
  if (admin) return request;
  if ((request.user ?? user) === user) return { ...request, user };
  throw new AgentboxError("forbidden", "Only an admin may read another user's lines; leave out user.");
}

export async function readDelegationLog(logsDir: string, call: ApiCall, request: LogRequest): Promise<LogPage> {
  const own = restrictToCaller(call, request);
  const { readLogPage } = await import("../../delegation-log/read-page.js");
  return pages.run(call.user, () => readLogPage(logsDir, own, { signal: call.signal }));
}

export async function readDelegationStats(logsDir: string, call: ApiCall, request: StatsRequest): Promise<LogStats> {
  const own = restrictToCaller(call, request);
  const { readLogStats } = await import("../../delegation-log/stats.js");
  return sums.use(call.user, call.signal, () => readLogStats(logsDir, own, call.signal));
}
