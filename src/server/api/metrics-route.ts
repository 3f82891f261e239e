import type { FastifyInstance } from "fastify";
import { AgentboxError } from "../../contract/errors.js";
import type { MetricsScraper } from "../metrics/scraper.js";
import type { MetricsSources } from "../metrics/state-metrics.js";
import type { AuthGuard } from "./auth-guard.js";

/** Serves `GET /metrics`. It sums up every user's work, and so is for admins. */
export function addMetricsRoute(app: FastifyInstance, guard: AuthGuard, sources: MetricsSources): void {
  const startedAt = new Date();
  let loading: Promise<MetricsScraper> | undefined;
  app.get("/metrics", async (request, reply) => {
    if (!guard.callerOf(request).admin) {
      throw new AgentboxError("forbidden", "Only an admin may read the metrics; use an admin's token.");
    }
    // Loaded at its first use, since many servers are never scraped.
    loading ??= import("../metrics/scraper.js").then(({ createMetrics }) => createMetrics(sources, startedAt));
    const { type, text } = await (await loading)();
    return reply.type(type).send(text);
  });
}
