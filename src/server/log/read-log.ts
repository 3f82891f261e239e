import { AgentboxError } from "../../contract/errors.js";
import type { LogPage, LogRequest, LogStats, StatsRequest } from "../../contract/public/log-api.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { FairSemaphore } from "../scheduler/fair-semaphore.js";
import type { Call } from "../tasks/call.js";

// However many ask, the server holds one page for each user, whose long search so delays no other's, and one sum.
const pages = new KeyedMutex();
const sums = new FairSemaphore(1, () => 1);

/** Narrows a request to the lines that its caller may see. */
function restrictToCaller<Request extends StatsRequest>({ admin, user }: Call, request: Request): Request {
  if (admin) return request;
  if ((request.user ?? user) === user) return { ...request, user };
  throw new AgentboxError("forbidden", "Only an admin may read another user's lines; leave out user.");
}

export async function readDelegationLog(call: Call, request: LogRequest): Promise<LogPage> {
  const { layout, user, signal } = call;
  const own = restrictToCaller(call, request);
  const { readLogPage } = await import("../../delegation-log/read-page.js");
  return pages.run(user, () => readLogPage(layout.logsDir, own, { signal }));
}

export async function readDelegationStats(call: Call, request: StatsRequest): Promise<LogStats> {
  const { layout, user, signal } = call;
  const own = restrictToCaller(call, request);
  const { readLogStats } = await import("../../delegation-log/stats.js");
  return sums.use(user, signal, () => readLogStats(layout.logsDir, own, signal));
}
