import type { ModelServerStats } from "../../contract/public/model-server-stats.js";
import type { RequestLogLine } from "./budget-journal.js";

/** A run's measurements with one more request. A wait, a retry or an estimate says nothing of the server's speed. */
export function addToServingMeasurements(
  serving: ModelServerStats | undefined,
  line: RequestLogLine,
): ModelServerStats {
  const { cache_reported = false, output_tokens = 0, seconds = 0 } = serving ?? {};
  const isTimed = line.outcome === "ok" && !line.estimated && !line.retries && !line.waited_ms;
  return {
    cache_reported: cache_reported || line.cache_reported === true || line.cache_read_tokens > 0,
    output_tokens: output_tokens + (isTimed ? line.output_tokens : 0),
    seconds: Math.round(seconds * 1000 + (isTimed ? (line.latency_ms ?? 0) : 0)) / 1000,
  };
}
