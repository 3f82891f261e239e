import { AgentboxError } from "../../contract/errors.js";
import type { LogPage, LogRequest, Stats, StatsRequest } from "../../contract/public/log-api.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { Slots } from "../scheduler/slots.js";
import type { Call } from "./call.js";

// However many ask, the server holds one page for each user, whose long search so delays no other's, and one sum.
const pages = new KeyedMutex();
const sums = new Slots(1, () => 1);

/** Narrows a request to the lines that its caller may see. */
function owned<Request extends StatsRequest>({ admin, user }: Call, request: Request): Request {
  if (admin) return request;
  if ((request.user ?? user) === user) return { ...request, user };
  throw new AgentboxError("forbidden", "Only an admin may read another user's lines; leave out user.");
}

export async function readLog(call: Call, request: LogRequest): Promise<LogPage> {
  const { layout, user, signal } = call;
  const own = owned(call, request);
  const { readLogPage } = await import("../../delegation-log/page.js");
  return pages.run(user, () => readLogPage(layout.logsDir, own, { signal }));
}

export async function getStats(call: Call, request: StatsRequest): Promise<Stats> {
  const { layout, user, signal } = call;
  const own = owned(call, request);
  const { readStats } = await import("../../delegation-log/stats.js");
  return sums.use(user, signal, () => readStats(layout.logsDir, own, signal));
}
