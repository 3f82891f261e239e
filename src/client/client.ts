import { AgentboxError } from "../contract/errors.js";
import type { OperationName, Request, Response } from "../contract/public/api.js";
import { type CallOptions, callEndpoint, type Endpoint } from "../rpc/client.js";
import { delegateBatch } from "./batch.js";
import type { UploadModeClient } from "./checkout/upload-mode.js";
import { delegateTask, type WaitCallOptions, waitForTask } from "./delegate-and-wait.js";
import type { FetchRequest, FetchResult } from "./fetch-types.js";
import { type EndpointOptions, findEndpoint } from "./find-endpoint.js";
import { integrateBranches } from "./integrate.js";
import { type ApiCaller, OPERATION_EFFECTS } from "./operation-effects.js";
import { runChecks } from "./run-checks.js";
import { isUploadModeEnabled } from "./upload-mode-setting.js";

export interface ClientOptions extends EndpointOptions {
  /** How long a wait keeps retrying while the daemon does not answer. Default: one minute. */
  reconnectMs?: number | undefined;
  /** Treat `repo_path` as a folder on this machine: send its commits, and fetch branches into it. Default: `AGENTBOX_UPLOAD`, else on after a login. */
  upload?: boolean | undefined;
}

type CamelCase<Name extends string> = Name extends `${infer Head}_${infer Rest}`
  ? `${Head}${Capitalize<CamelCase<Rest>>}`
  : Name;

type Method<Name extends OperationName> =
  Record<string, never> extends Request<Name>
    ? (request?: Request<Name>, options?: CallOptions) => Promise<Response<Name>>
    : (request: Request<Name>, options?: CallOptions) => Promise<Response<Name>>;

/** A method per operation, in camel case, and `call` for the same by name. A refusal is an `AgentboxError`. */
export type Client = { [Name in OperationName as CamelCase<Name>]: Method<Name> } & {
  call: ApiCaller;
  /** Brings the branches of tasks that have ended into a repository on this machine. */
  fetchBranches(request?: FetchRequest, options?: CallOptions): Promise<FetchResult>;
};

/** The operations that take more than one request, or do more than pass one on. */
const COMPOSED: {
  [Name in OperationName]?: (request: Request<Name>, context: WaitCallOptions) => Promise<Response<Name>>;
} = {
  delegate_task: delegateTask,
  delegate_batch: delegateBatch,
  integrate_branches: integrateBranches,
  dispatch_wait: waitForTask,
  run_checks: runChecks,
};

/** Makes a client. It looks for the daemon at each call, so neither the daemon nor a config need exist yet. */
export function createClient({ reconnectMs = 60_000, upload, ...where }: ClientOptions = {}): Client {
  const callerOf = (endpoint: Endpoint): ApiCaller => {
    const send = ((...args) => callEndpoint(endpoint, ...args)) as ApiCaller;
    return (name, request, options) =>
      COMPOSED[name]?.(request, { ...options, send, reconnectMs }) ?? send(name, request, options);
  };
  // This is loaded only if it is used, so that the CLI starts quickly.
  const uploadMode = async (endpoint: Endpoint, options?: CallOptions): Promise<UploadModeClient> =>
    new (await import("./checkout/upload-mode.js")).UploadModeClient(endpoint, callerOf(endpoint), options);
  const call: ApiCaller = async (name, request, options) => {
    const env = where.env ?? process.env;
    if (OPERATION_EFFECTS[name] === "starts" && env.AGENTBOX_RUN) {
      throw new AgentboxError("nested_start", "An agent cannot start a task inside its sandbox; do the work here.");
    }
    const endpoint = findEndpoint(where);
    if (!isUploadModeEnabled(upload, env, endpoint.fromLogin)) return callerOf(endpoint)(name, request, options);
    return (await uploadMode(endpoint, options)).call(name, request);
  };
  const fetchBranches: Client["fetchBranches"] = async (request = {}, options = {}) =>
    (await uploadMode(findEndpoint(where), options)).fetch(request);
  const methods = (Object.keys(OPERATION_EFFECTS) as OperationName[]).map((name) => [
    name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
    (request = {}, options?: CallOptions): Promise<unknown> => call(name, request, options),
  ]);
  return { ...Object.fromEntries(methods), call, fetchBranches };
}
