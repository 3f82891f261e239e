import { resolve } from "node:path";
import { setImmediate as yieldEventLoop } from "node:timers/promises";
import { configWithUserModels } from "../../config/user-and-model-lookup.js";
import { AgentboxError, toAgentboxError } from "../../contract/errors.js";
import { type BatchRequest, type BatchTask, withBatchDefaults } from "../../contract/public/batch.js";
import { delegateRequestSchema } from "../../contract/public/requests.js";
import { parseRequest } from "../../contract/validate.js";
import type { ApiCall } from "../access/caller.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { AttemptStrategy, BatchTaskRequest } from "../store/records.js";
import { assertCeilingHasPrices, buildAttemptStrategy, modelsInStrategy } from "../tasks/build-jobs.js";
import { findInvocationByKey, hashRequest } from "../tasks/idempotency.js";
import { throwInvalidRequest } from "../tasks/invalid-request.js";
import { identifyRepository } from "../tasks/repository-source.js";
import { type AdmissionDeps, prepareTaskStart, type TaskStarter } from "../tasks/validate-and-start.js";
import { createIntegrableTaskValidator } from "./integration/assert-integrable.js";
import { buildGraph, type Graph } from "./task-graph.js";
import { isUnsuccessful, runningOrEffectiveInvocation } from "./task-status.js";

/** A task that an earlier call started has a `handle`. Any other has been validated, and is ready to begin. */
export type PlannedTask = { key: string; label?: string | undefined } & (
  | { handle: string; request?: undefined; begin?: undefined }
  | { handle?: undefined; request: BatchTaskRequest; begin: TaskStarter }
);

export interface BatchPlan extends Graph {
  id: string;
  /** In the order of the request. */
  tasks: PlannedTask[];
}

const CACHED_OPERATIONS = new Set(["resolve_repo", "check_agent", "check_python_env", "find_local_only"]);

/** Caches the launcher's answers for one batch, which also starts all tasks of a repository on the same commit. */
export function withCachedLauncherCalls(client: LauncherClient): LauncherClient {
  const answers = new Map<string, unknown>();
  const ask = client as (name: string, ...rest: unknown[]) => unknown;
  const launcher = (name: string, ...rest: unknown[]): unknown => {
    if (!CACHED_OPERATIONS.has(name)) return ask(name, ...rest);
    const question = JSON.stringify([name, rest[0]]);
    if (!answers.has(question)) answers.set(question, ask(name, ...rest));
    return answers.get(question);
  };
  return launcher as LauncherClient;
}

/** A batch is the same from whichever folder of the repository it is run. */
async function findWorkTree({ launcher, store }: AdmissionDeps, user: string, path: string): Promise<string> {
  // A batch's tasks are found by the folder that they began in, even if it is gone.
  if (store.findRepository(resolve(path), user)) return resolve(path);
  return (await launcher("resolve_repo", { user, path, ref: "HEAD" })).repository.work_tree;
}

/** Work can be merged only within one repository, and uncommitted changes reach a task only through its needs. */
function assertCanBuildOn(request: Omit<BatchTaskRequest, "idempotency_key">, need: BatchTaskRequest): void {
  const name = JSON.stringify(need.label);
  if (request.repo_path !== need.repo_path || request.repo_url !== need.repo_url)
    throwInvalidRequest(
      `needs names ${name}, which works in another repository; run that in a batch of its own first.`,
    );
  if (request.include_uncommitted && !need.include_uncommitted)
    throwInvalidRequest(`include_uncommitted must also be set on ${name}, since this task starts from its work.`);
}

/** Gives a task its idempotency key. `seen` counts the keys and contents so far, so that equal tasks differ. */
async function assignKey(
  deps: AdmissionDeps,
  call: ApiCall,
  batch: BatchRequest,
  own: BatchTask,
  { needed, seen }: { needed: BatchTaskRequest[]; seen: Map<string, number> },
): Promise<BatchTaskRequest> {
  const { task, agent = "claude", ...options } = parseRequest(delegateRequestSchema, withBatchDefaults(batch, own));
  // A task without needs must hash as it did before there were any.
  const needs = needed.length > 0 ? needed.map(({ idempotency_key }) => idempotency_key).sort() : undefined;
  const request = { ...options, agent, prompt: task, needs };
  const count = (name: string): number => seen.set(name, (seen.get(name) ?? 0) + 1).get(name) as number;
  const inWorkTree = async <T extends Omit<BatchTaskRequest, "idempotency_key">>(given: T): Promise<T> => {
    const { path } = identifyRepository(call, given);
    return path === undefined ? given : { ...given, repo_path: await findWorkTree(deps, call.user, path) };
  };
  for (const need of needed) assertCanBuildOn(await inWorkTree(request), await inWorkTree(need));
  if (own.idempotency_key !== undefined) {
    if (count(`key ${own.idempotency_key}`) > 1)
      throwInvalidRequest("idempotency_key is also an earlier task's; give each its own.");
    return { ...request, idempotency_key: own.idempotency_key };
  }
  const placed = await inWorkTree(request);
  const content = hashRequest(placed);
  return { ...placed, idempotency_key: `batch:${hashRequest([batch.idempotency_key, content, count(content)])}` };
}

/** Each retry of a task has a key of its own, and the last one stands for the task. */
export async function planOrFindTask(
  deps: AdmissionDeps,
  call: ApiCall,
  first: BatchTaskRequest,
  retryFailed: boolean,
): Promise<PlannedTask> {
  const member = { key: first.idempotency_key, label: first.label };
  let [request, handle] = [first, undefined as string | undefined];
  let found = findInvocationByKey(deps.store, call.user, first);
  while (found) {
    handle = found.handle;
    request = { ...first, idempotency_key: `retry:${found.id}` };
    found = deps.store.findByIdempotencyKey(call.user, request.idempotency_key);
  }
  if (handle && !(retryFailed && isUnsuccessful(runningOrEffectiveInvocation(deps.store, handle))))
    return { ...member, handle };
  return { ...member, request, begin: await prepareTaskStart(deps, call, request) };
}

/** The models that a task may yet spend on. One that has ended may still get a follow-up from its batch. */
function listModels({ store }: AdmissionDeps, { config, user }: ApiCall, task: PlannedTask): string[] {
  const strategy =
    task.handle === undefined
      ? buildAttemptStrategy(configWithUserModels(config, user), task.request)
      : (runningOrEffectiveInvocation(store, task.handle).strategy as AttemptStrategy);
  return modelsInStrategy(strategy).filter((model) => Object.hasOwn(config.models, model));
}

export function toBatchTaskError(index: number, label: string | undefined, thrown: unknown, more = ""): unknown {
  const { code, message } = toAgentboxError(thrown);
  if (code === "internal") return thrown;
  const reason = `${message}${more}`;
  const name = `tasks.${index}${label === undefined ? "" : ` (${JSON.stringify(label)})`}`;
  return new AgentboxError(code, `${name} is refused: ${reason}`, { cause: thrown, batchTask: { index, reason } });
}

/** Finds the tasks that earlier calls started, and validates the others. It starts and stores nothing. */
export async function planBatch(given: AdmissionDeps, call: ApiCall, batch: BatchRequest): Promise<BatchPlan> {
  const graph = buildGraph(batch.tasks);
  if ("reason" in graph) {
    const { index, reason } = graph;
    throw toBatchTaskError(index, batch.tasks[index]?.label, new AgentboxError("invalid_request", reason));
  }
  const deps = { ...given, launcher: withCachedLauncherCalls(given.launcher) };
  const forTask = async <T>(index: number, step: () => Promise<T>): Promise<T> => {
    await yieldEventLoop();
    return step().catch((error) => Promise.reject(toBatchTaskError(index, batch.tasks[index]?.label, error)));
  };
  const seen = new Map<string, number>();
  const requests: BatchTaskRequest[] = [];
  const assertIntegrable = batch.integrate ? createIntegrableTaskValidator(deps, call, batch) : undefined;
  for (const index of graph.order) {
    const needed = (graph.needs[index] ?? []).map((at) => requests[at] as BatchTaskRequest);
    const own = batch.tasks[index] as BatchTask;
    requests[index] = await forTask(index, () => assignKey(deps, call, batch, own, { needed, seen }));
    if (assertIntegrable) await forTask(index, () => assertIntegrable(own));
  }
  // A batch is its set of tasks, so it stays the same when it is given other ceilings or is asked to integrate.
  const keys = requests.map(({ idempotency_key }) => idempotency_key).sort();
  const id = `batch-${hashRequest([call.user, batch.idempotency_key, keys]).slice(0, 12)}`;
  const inBatch = { ...call, batch: id };
  const maxCostUsd = batch.batch_max_cost_usd ?? deps.store.batchCeilings(id).batch_max_cost_usd;
  const plan = async (request: BatchTaskRequest): Promise<PlannedTask> => {
    const task = await planOrFindTask(deps, inBatch, request, batch.retry_failed ?? false);
    if (maxCostUsd !== undefined) assertCeilingHasPrices(call.config, listModels(deps, call, task), maxCostUsd);
    return task;
  };
  const tasks: PlannedTask[] = [];
  for (const [index, request] of requests.entries()) tasks.push(await forTask(index, () => plan(request)));
  return { ...graph, id, tasks };
}
