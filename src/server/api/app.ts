import type { FastifyInstance, FastifyRequest } from "fastify";
import type { ApiCaller as ClientCall } from "../../client/operation-effects.js";
import { configForNewTasks } from "../../config/plan-reload.js";
import { LARGE_FILE_LIMITS } from "../../config/yaml-file.js";
import { type AgentboxError, toAgentboxError } from "../../contract/errors.js";
import { looksLikeGitUrl, normaliseGitUrl } from "../../contract/git-url.js";
import { type OperationName, type PublicApi, publicApi } from "../../contract/public/api.js";
import { parseRequest } from "../../contract/validate.js";
import type { CallOptions } from "../../rpc/client.js";
import { type CallContext, createRpcServer, type RpcHandlers } from "../../rpc/server.js";
import { errorMessage } from "../../util/errors.js";
import { objectOrEmpty } from "../../util/json.js";
import { MIB } from "../../util/units.js";
import type { Caller } from "../access/caller.js";
import type { MetricsSources } from "../prometheus-metrics.js";
import { AuthGuard } from "./auth-guard.js";
import type { OperationHandlers } from "./operation-handlers.js";
import { listenOnTcp, type TcpListener } from "./tcp-listener.js";
import { addUploadRoutes, type UploadDeps } from "./upload-routes.js";
import { addMetricsRoute, addWebRoutes } from "./web-routes.js";

/** JSON escapes can make a prompt up to six times larger. */
const MAX_JSON_GROWTH = 6;
/** Room for the largest batch file, however low `limits.prompt` is. */
const MIN_BODY_BYTES = 2 * LARGE_FILE_LIMITS.maxBytes;

/** The calls that ask for work. A refused look-up is not worth a line in the log. */
const LOGGED_WHEN_REFUSED = new Set([
  "delegate_task",
  "delegate_batch",
  "dispatch_start",
  "dispatch_continue",
  "run_checks",
  "onboard_repository",
  "mine_evaluation",
  "run_evaluation",
  "retry_task",
  "cleanup_delegation",
  "cleanup_merged",
  "deliver_task",
]);

interface ApiDeps extends UploadDeps {
  operations: OperationHandlers;
  metrics: MetricsSources;
}

function logRefusal(deps: ApiDeps, user: string, operation: string, body: unknown, error: AgentboxError): void {
  if (!LOGGED_WHEN_REFUSED.has(operation)) return;
  const asked = (key: string): string | undefined => {
    const value = objectOrEmpty(body)[key];
    return typeof value === "string" ? value.slice(0, 500) : undefined;
  };
  const repo = asked("repo_path");
  const fields = {
    handle: asked("handle"),
    repo: repo && !looksLikeGitUrl(repo) ? repo : normaliseGitUrl(repo ?? asked("repo_url") ?? ""),
    agent: asked("agent"),
    model: asked("model"),
    label: asked("label"),
  };
  try {
    deps.delegationLog.queue("refusal", user, { operation, error: error.message, code: error.code, ...fields });
    deps.delegationLog.flush();
  } catch (failure) {
    deps.log.error(`a refusal was not logged: ${errorMessage(failure)}`);
  }
}

function perform(deps: ApiDeps, caller: Caller, name: OperationName, request: unknown, io: CallContext): unknown {
  const config = configForNewTasks(deps.config);
  return deps.operations[name]({ config, ...caller, ...io, calledAt: Date.now() }, request as never);
}

/** An in-process client for `/mcp`. Its calls are validated and logged like those from outside. */
function clientFor(deps: ApiDeps, caller: Caller): ClientCall {
  const call = async (name: OperationName, body: unknown, options: CallOptions = {}): Promise<unknown> => {
    const { signal = new AbortController().signal, onProgress: progress = (): void => {} } = options;
    try {
      return await perform(deps, caller, name, parseRequest(publicApi[name].request, body), { signal, progress });
    } catch (thrown) {
      signal.throwIfAborted();
      const error = toAgentboxError(thrown);
      if (error.code === "internal") deps.log.error({ err: thrown, operation: name }, "call failed");
      logRefusal(deps, caller.user, name, body, error);
      throw error;
    }
  };
  return call as ClientCall;
}

/** Makes the app for `api.sock`, which also begins to answer on `http.listen`. */
export async function serveApi(deps: ApiDeps): Promise<{ app: FastifyInstance; listener: TcpListener | undefined }> {
  const guard = new AuthGuard(deps);
  const handlers = (Object.keys(deps.operations) as OperationName[]).map((name) => [
    name,
    (request: unknown, io: CallContext, http: FastifyRequest): unknown =>
      perform(deps, guard.callerOf(http), name, request, io),
  ]);
  const app = createRpcServer(publicApi, Object.fromEntries(handlers) as RpcHandlers<PublicApi>, {
    log: deps.log,
    maxBodyBytes: Math.max(MAX_JSON_GROWTH * deps.config.limits.prompt + MIB, MIN_BODY_BYTES),
    onError: (operation, body, error, http) => {
      // A caller without a token must not be able to fill the log.
      if (guard.isAuthenticated(http)) logRefusal(deps, guard.callerOf(http).user, operation, body, error);
    },
  });
  app.addHook("onRequest", async (request, reply) => guard.check(request, reply));
  addWebRoutes(app, (http) => clientFor(deps, guard.callerOf(http)));
  addUploadRoutes(app, guard, deps);
  addMetricsRoute(app, guard, deps.metrics);
  return { app, listener: await listenOnTcp(app, guard, deps) };
}
