import { Registry } from "prom-client";
import { MAX_PAGE_LINES } from "../../contract/public/log-api.js";
import { readLogPage } from "../../delegation-log/read-page.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { registerOutcomeMetrics } from "./outcome-metrics.js";
import type { MetricsSources } from "./state-metrics.js";
import { registerStateMetrics } from "./state-metrics.js";

export type MetricsScraper = () => Promise<{ type: string; text: string }>;

/** Each scrape counts the log's lines since the last, so a server that nobody scrapes keeps no counters. */
export function createMetrics(sources: MetricsSources, startedAt: Date): MetricsScraper {
  const registry = new Registry();
  const count = registerOutcomeMetrics(registry, sources.config);
  registerStateMetrics(registry, sources);
  const request = { since: startedAt.toISOString(), order: "oldest", limit: MAX_PAGE_LINES } as const;
  const lock = new KeyedMutex();
  let cursor: string | undefined;
  return () =>
    lock.run("", async () => {
      for (let more = true; more; ) {
        const page = await readLogPage(sources.layout.logsDir, { ...request, cursor });
        page.lines.forEach(count);
        ({ cursor, more } = page);
      }
      return { type: registry.contentType, text: await registry.metrics() };
    });
}
