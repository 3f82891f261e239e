import { accessSync, constants } from "node:fs";
import { createClient } from "../../client/client.js";
import { findDataDir } from "../../client/find-data-dir.js";
import { findLoginInForce } from "../../client/find-endpoint.js";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import {
  type LogPage,
  type LogRequest,
  type LogStats,
  MAX_PAGE_LINES,
  type StatsRequest,
} from "../../contract/public/log-api.js";
import { listLogFiles } from "../../delegation-log/files.js";
import { readLogPage } from "../../delegation-log/read-page.js";
import { readLogStats } from "../../delegation-log/stats.js";
import { MIB } from "../../util/units.js";

/** Reads the log from its files, or through the daemon if this user cannot read them. Both give the same results. */
export interface LogReader {
  pageLines: number;
  page(request: LogRequest): Promise<LogPage>;
  stats(request: StatsRequest): Promise<LogStats>;
}

/** Undefined on any error. The daemon is then asked instead, and the client explains what is wrong. */
function readableLogsDir(config: string | undefined): string | undefined {
  try {
    const { logsDir } = dataDirLayout(findDataDir(config, process.env));
    for (const path of [logsDir, ...listLogFiles(logsDir).map((file) => file.path)]) accessSync(path, constants.R_OK);
    return logsDir;
  } catch {
    return undefined;
  }
}

export function openLogReader(config: string | undefined): LogReader {
  const isLocal = process.platform === "linux" && !process.env.AGENTBOX_URL && !findLoginInForce({ config });
  const logsDir = isLocal ? readableLogsDir(config) : undefined;
  if (logsDir === undefined) {
    const { readLog, getStats } = createClient({ config });
    return { pageLines: MAX_PAGE_LINES, page: readLog, stats: getStats };
  }
  return {
    // Larger, since each page lists and opens the log's files again.
    pageLines: 4 * MAX_PAGE_LINES,
    page: (request) => readLogPage(logsDir, request, { maxBytes: 8 * MIB }),
    stats: (request) => readLogStats(logsDir, request),
  };
}
