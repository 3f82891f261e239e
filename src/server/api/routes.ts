import type { FastifyInstance } from "fastify";
import type { z } from "zod";
import { type AgentboxError, messageOf } from "../../contract/errors.js";
import { OWNER } from "../../contract/names.js";
import { type PublicApi, publicApi } from "../../contract/public-api.js";
import type { StartRequest } from "../../contract/requests.js";
import type { ResponseOf } from "../../contract/rpc.js";
import { MIB } from "../../contract/units.js";
import { type CallContext, createRpcServer, type Handlers } from "../../shared/rpc-server.js";
import { checkResultOf } from "../results/check-result.js";
import { resultOf } from "../results/result.js";
import type { Invocation } from "../store/records.js";
import { delegateBatch } from "./batch.js";
import type { ApiContext, Call } from "./call.js";
import { cancel } from "./cancel.js";
import { cleanUp } from "./cleanup.js";
import { continueTask } from "./continue.js";
import { once } from "./idempotency.js";
import { listDelegations } from "./list.js";
import { listModels, loadModel, probeModel, unloadModel } from "./models.js";
import { openApiDocument } from "./openapi.js";
import { listOptions } from "./options.js";
import { readOutput } from "./output.js";
import { selectInvocation } from "./select.js";
import { startCheck, startTask } from "./start.js";
import { waitForEnd, waitForResult } from "./wait.js";

type Routes = {
  [Name in keyof PublicApi]: (
    call: Call,
    request: z.output<PublicApi[Name]["request"]>,
  ) => Promise<ResponseOf<PublicApi[Name]>> | ResponseOf<PublicApi[Name]>;
};

function start(call: Call, request: StartRequest): Promise<Invocation> {
  return once(call, request, (idempotency) => startTask(call, request, idempotency));
}

const ROUTES: Routes = {
  delegate_task: async (call, { task, agent = "claude", wait, ...options }) =>
    waitForResult(call, (await start(call, { ...options, agent, prompt: task })).id, wait),
  delegate_batch: delegateBatch,
  run_checks: async (call, request) =>
    checkResultOf(call, await waitForEnd(call, (await startCheck(call, request)).id)),
  cleanup_delegation: cleanUp,
  list_models: listModels,
  load_model: loadModel,
  unload_model: unloadModel,
  probe_model: probeModel,
  list_delegations: listDelegations,
  dispatch_options: listOptions,
  dispatch_start: async (call, request) => resultOf(call, await start(call, request)),
  dispatch_wait: (call, request) => waitForResult(call, selectInvocation(call, request).id, request.wait),
  dispatch_continue: async (call, request) =>
    resultOf(call, await once(call, request, (idempotency) => continueTask(call, request, idempotency))),
  dispatch_cancel: (call, request) => cancel(call, selectInvocation(call, request)),
  dispatch_inspect: (call, request) => resultOf(call, selectInvocation(call, request)),
  dispatch_output: readOutput,
};

/** The calls that ask for work. A refused look-up is not worth a line in the log. */
const LOGGED_WHEN_REFUSED = new Set([
  "delegate_task",
  "delegate_batch",
  "dispatch_start",
  "dispatch_continue",
  "run_checks",
  "cleanup_delegation",
]);

/** JSON may spell one byte of a prompt with six. */
const MAX_JSON_GROWTH = 6;

function logRefusal(context: ApiContext, operation: string, body: unknown, error: AgentboxError): void {
  if (!LOGGED_WHEN_REFUSED.has(operation)) return;
  const asked = (key: string): string | undefined => {
    const value = (body as Record<string, unknown> | null | undefined)?.[key];
    return typeof value === "string" ? value.slice(0, 500) : undefined;
  };
  const fields = {
    handle: asked("handle"),
    repo: asked("repo_path"),
    agent: asked("agent"),
    model: asked("model"),
    label: asked("label"),
  };
  try {
    context.delegationLog.queue("refusal", OWNER, { operation, ...error.toJSON(), ...fields });
    context.delegationLog.flush();
  } catch (failure) {
    context.log.error(`a refusal was not logged: ${messageOf(failure)}`);
  }
}

export function createApi(context: ApiContext): FastifyInstance {
  const handlers = Object.entries(ROUTES).map(([name, route]) => [
    name,
    (request: never, { signal, progress }: CallContext): unknown =>
      route({ ...context, signal, progress, user: OWNER, calledAt: Date.now() }, request),
  ]);
  const app = createRpcServer(publicApi, Object.fromEntries(handlers) as Handlers<PublicApi>, {
    log: context.log,
    maxBodyBytes: MAX_JSON_GROWTH * context.config.limits.prompt + MIB,
    onError: (operation, body, error) => logRefusal(context, operation, body, error),
  });
  app.get("/v1/openapi.json", openApiDocument);
  return app;
}
