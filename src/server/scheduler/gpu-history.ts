import { gpusWanted } from "../../config/models.js";
import { type GpuHistory, MAX_GPU_SPANS } from "../../contract/public/live-api.js";
import { parseDurationMs } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import type { GpuHistoryRecorder } from "./gpu-recorder.js";
import { listLocalModels } from "./slot-pools.js";

const DEFAULT_PERIOD_MS = 86_400_000;

const iso = (epochMs: number): string => new Date(epochMs).toISOString();

/** Everyone sees the models, since they explain a wait; only an admin sees who else used them. */
export function readGpuHistory(
  recorder: GpuHistoryRecorder,
  call: ApiCall,
  request: { period?: string | undefined },
): GpuHistory {
  const { config, calledAt: now } = call;
  const since = Math.max(0, now - (parseDurationMs(request.period ?? "") ?? DEFAULT_PERIOD_MS));
  const found = recorder.spansSince(since, MAX_GPU_SPANS + 1);
  const spans = found
    .slice(0, MAX_GPU_SPANS)
    .sort((a, b) => a.from - b.from)
    .map(({ gpus, state, models, users, from, to, ongoing }) => ({
      gpus,
      state,
      models,
      users: users.filter((user) => call.admin || user === call.user),
      from: iso(Math.max(from, since)),
      to: iso(ongoing ? now : to),
      ongoing,
    }));
  const named = listLocalModels(config).flatMap(([, model]) => {
    const wanted = gpusWanted(model);
    return "devices" in wanted ? wanted.devices : (config.gpus ?? []);
  });
  const gpus = [...new Set([...named, ...spans.flatMap((span) => span.gpus)])].sort((a, b) => a - b);
  return { from: iso(since), to: iso(now), gpus, spans, truncated: found.length > MAX_GPU_SPANS };
}
