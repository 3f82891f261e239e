import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { AgentboxError, fromErrorBody } from "../../contract/errors.js";
import type { OperationName, Request, Response } from "../../contract/public/api.js";

export type DashboardApi = <Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  signal?: AbortSignal,
) => Promise<Response<Name>>;

/** Above the 45 s for which a cancel may wait. */
const TIMEOUT_MS = 60_000;

function unreachable(cause: unknown): never {
  throw new AgentboxError("daemon_unavailable", "agentbox does not answer.", { cause });
}

/** The URL is relative, so that a proxy may serve the page under a path. */
export function createApi(token: string, onRefused?: (why: string) => void): DashboardApi {
  return async (name, request, signal) => {
    const response = await fetch(`v1/${name}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(request),
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
    }).catch(unreachable);
    const body = await response.json().catch(unreachable);
    if (response.ok) return body;
    const error = fromErrorBody(body);
    if (error.code === "unauthorized") onRefused?.(error.message);
    throw error;
  };
}

export const ApiContext = createContext<DashboardApi>(createApi(""));

export function useApi(): DashboardApi {
  return useContext(ApiContext);
}
