import { type ModelServerRates, ModelServerTotals } from "../contract/public/model-server-stats.js";
import { isTaskLine } from "./parse-line.js";
import { readLogPage } from "./read-page.js";

/** Few enough to read at every call. */
const RECENT_LINES = 200;

/** Each model's cache hit rate and speed, in the tasks at the end of the log. */
export async function readRecentServingRates(logsDir: string): Promise<Map<string, ModelServerRates>> {
  const { lines } = await readLogPage(logsDir, { limit: RECENT_LINES });
  const totals = new Map<string, ModelServerTotals>();
  for (const run of lines.filter(isTaskLine).flatMap(({ runs }) => runs)) {
    if (!run.serving) continue;
    const total = totals.get(run.model) ?? new ModelServerTotals();
    total.add(run);
    totals.set(run.model, total);
  }
  return new Map([...totals].map(([model, total]) => [model, total.rates()]));
}
