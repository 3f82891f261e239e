import type { Review } from "../../contract/public/dashboard-api.js";
import { type LoadState, SLOW_POLL_MS, useLoadedData } from "./use-loaded-data.js";

/** How one task's or batch's branch stands now. What was read for another `version` of it is not shown meanwhile. */
export function useWorkStatus(id: string, version: string): LoadState<Review> {
  return useLoadedData<Review>(`${id} ${version}`, (api, signal) => api("read_review", { id }, signal), {
    every: SLOW_POLL_MS,
    live: true,
  });
}
