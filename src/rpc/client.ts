import type { ServiceName } from "../config/data-dir-layout.js";
import type { Operations, RequestOf, ResponseOf } from "../contract/public/operation.js";
import { callEndpoint, type Endpoint } from "./call.js";

export type RpcClient<Api extends Operations> = <Name extends keyof Api & string>(
  name: Name,
  request: RequestOf<Api[Name]>,
  signal?: AbortSignal,
) => Promise<ResponseOf<Api[Name]>>;

/** A typed caller of another process's control socket. `invocation` is for that process's log. */
export function createRpcClient<Api extends Operations>(
  api: Api,
  service: ServiceName,
  socketPath: string,
  invocation?: string,
): RpcClient<Api> {
  const endpoint: Endpoint = {
    connection: { socketPath },
    unreachable: () => `The agentbox ${service} does not answer on ${socketPath}; start it and try again.`,
  };
  return async (name, request, signal) => {
    const answer = await callEndpoint(endpoint, invocation ? `${name}?invocation=${invocation}` : name, request, {
      signal,
    });
    return api[name]?.response.parse(answer) as ResponseOf<Api[typeof name]>;
  };
}
