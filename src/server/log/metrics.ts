import { Registry } from "prom-client";
import { MAX_PAGE_LINES } from "../../contract/public/log-api.js";
import { readLogPage } from "../../delegation-log/page.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { ServerContext } from "../context.js";
import { outcomeMetrics } from "./outcome-metrics.js";
import { stateMetrics } from "./state-metrics.js";

export type Scrape = () => Promise<{ type: string; text: string }>;

/** Each scrape counts the log's lines since the last, so a server that nobody scrapes keeps no counters. */
export function createMetrics(context: ServerContext, startedAt: Date): Scrape {
  const registry = new Registry();
  const count = outcomeMetrics(registry, context.config);
  stateMetrics(registry, context);
  const request = { since: startedAt.toISOString(), order: "oldest", limit: MAX_PAGE_LINES } as const;
  const lock = new KeyedMutex();
  let cursor: string | undefined;
  return () =>
    lock.run("", async () => {
      for (let more = true; more; ) {
        const page = await readLogPage(context.layout.logsDir, { ...request, cursor });
        page.lines.forEach(count);
        ({ cursor, more } = page);
      }
      return { type: registry.contentType, text: await registry.metrics() };
    });
}
