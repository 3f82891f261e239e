import { useEffect, useState } from "preact/hooks";
import { hasCode } from "../../contract/errors.js";
import type { OperationName, Request, Response } from "../../contract/public/api.js";
import { errorMessage } from "../../util/errors.js";
import { type DashboardApi, useApi } from "./api.js";
import { dataChangeMarkers } from "./caller.js";

export const LIVE_POLL_MS = 1500;
export const SLOW_POLL_MS = 30_000;
const RETRY_MS = 3000;
const TICK_MS = 200;
/** While tasks end all the time, a slow read rests this many times as long as it took. */
const REST_FACTOR = 4;

export interface LoadState<T> {
  /** The latest data. It is kept when a refresh fails. */
  data?: T | undefined;
  error?: string | undefined;
}

interface Refresh<T> {
  /** When to read again, if at all. */
  every?: number | ((data: T) => number | undefined);
  /** A change reads again at once, and keeps the old data meanwhile. */
  on?: unknown;
  /** Also reads again once the log has changed, or the user has acted. */
  live?: boolean;
}

/** Also waits while the tab is hidden, so that a background tab makes no requests. */
async function pause(delayMs: number): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, delayMs));
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Waits for a change from `seen`, but no longer than `delayMs`. */
async function waitForChange(
  seen: typeof dataChangeMarkers,
  tookMs: number,
  delayMs: number,
  signal: AbortSignal,
): Promise<void> {
  for (let waitedMs = 0; waitedMs < delayMs && !signal.aborted; waitedMs += TICK_MS) {
    await pause(TICK_MS);
    if (dataChangeMarkers.actions !== seen.actions) return;
    if (dataChangeMarkers.logVersion !== seen.logVersion && waitedMs >= REST_FACTOR * tookMs) return;
  }
}

/** Loads data, and again when `key` changes or a refresh is due. `read` is given its previous result. */
export function useLoadedData<T>(
  key: string,
  read: (api: DashboardApi, signal: AbortSignal, last: T | undefined) => Promise<T>,
  { every, on, live }: Refresh<T> = {},
): LoadState<T> {
  const api = useApi();
  const [state, setState] = useState<LoadState<T> & { key: string }>({ key });
  const current = state.key === key ? state : { key };
  useEffect(() => {
    const unmounted = new AbortController();
    let { data } = current;
    const refresh = async (): Promise<void> => {
      if (unmounted.signal.aborted) return;
      let delayMs: number | undefined;
      const [seen, startedAt] = [{ ...dataChangeMarkers }, performance.now()];
      try {
        data = await read(api, unmounted.signal, data);
        if (!unmounted.signal.aborted) setState({ key, data });
        delayMs = typeof every === "function" ? every(data) : every;
      } catch (error) {
        if (!unmounted.signal.aborted) setState({ key, data, error: errorMessage(error) });
        if (!hasCode(error, "not_found", "invalid_request", "forbidden")) delayMs = RETRY_MS;
      }
      const tookMs = performance.now() - startedAt;
      if (live) void waitForChange(seen, tookMs, delayMs ?? Number.POSITIVE_INFINITY, unmounted.signal).then(refresh);
      else if (delayMs !== undefined) void pause(delayMs).then(refresh);
    };
    void refresh();
    return (): void => unmounted.abort();
  }, [api, key, on]);
  return current;
}

export function useApiCall<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  refresh?: Refresh<Response<Name>>,
): LoadState<Response<Name>> {
  return useLoadedData(JSON.stringify([name, request]), (api, signal) => api(name, request, signal), refresh);
}
