import type { Request } from "../../contract/public/api.js";
import type { LogLine, LogPage } from "../../contract/public/log-api.js";
import type { DashboardApi } from "./api.js";

const MAX_PAGE_LINES = 1000;

/** Reads on until there are `wanted` lines, since a page of a filtered log may be short. */
export async function readLogLines(
  api: DashboardApi,
  signal: AbortSignal,
  request: Request<"read_log">,
  wanted: number,
): Promise<LogPage> {
  let all: LogPage | undefined;
  while (!all || (all.more && all.lines.length < wanted)) {
    const before: LogLine[] = all?.lines ?? [];
    const limit = Math.min(MAX_PAGE_LINES, wanted - before.length);
    const page: LogPage = await api("read_log", { ...request, limit, cursor: all?.cursor }, signal);
    all = { ...page, lines: [...before, ...page.lines], damaged: (all?.damaged ?? 0) + page.damaged };
  }
  return all;
}
