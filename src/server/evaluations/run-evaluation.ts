import { findAgent } from "../../agents/find-agent.js";
import type { Config } from "../../config/schema.js";
import {
  configWithUserModels,
  findModel,
  requireAllowedModels,
  resolveModelDisplayName,
} from "../../config/user-and-model-lookup.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import { MAX_BATCH_TASKS } from "../../contract/public/batch.js";
import {
  type AgentModelPair,
  type EvaluationReport,
  type EvaluationTask,
  evaluationTryOptionsSchema,
  type RunEvaluationRequest,
} from "../../contract/public/evaluation-api.js";
import { AUTO_CHECKS_KEYWORD } from "../../contract/public/requests.js";
import type { ApiCall } from "../access/caller.js";
import { needsModelServer } from "../lifecycle/evaluation-steps.js";
import type { BatchDeps } from "../plans/batch-operations.js";
import { type PlannedTask, planOrFindTask, toBatchTaskError, withCachedLauncherCalls } from "../plans/plan-batch.js";
import { waitForBatch } from "../plans/wait-for-batch.js";
import type { BatchTaskRequest, HiddenTests, ProjectSettings } from "../store/records.js";
import { assertCeilingHasPrices } from "../tasks/build-jobs.js";
import { hashRequest } from "../tasks/idempotency.js";
import { throwInvalidRequest } from "../tasks/invalid-request.js";
import { identifyAndRefreshRepository } from "../tasks/repository-source.js";
import { type AdmissionDeps, resolveBaseCommit } from "../tasks/validate-and-start.js";
import { buildReport, evaluationTryKey } from "./build-report.js";
import { refuseEvaluationTask, resolveHiddenTests } from "./resolve-tasks.js";

interface PinnedTask {
  key: string;
  label: string;
  /** What all of its tries ask for. */
  start: Omit<BatchTaskRequest, "agent" | "idempotency_key">;
}

interface Try {
  key: string;
  /** The position of its task. */
  index: number;
  pair: AgentModelPair;
  number: number;
}

const namesTests = (hidden: HiddenTests | undefined): boolean =>
  Boolean(hidden?.mustPass.length || hidden?.mayFail.length);

function listPairs({ config, user }: ApiCall, request: RunEvaluationRequest): AgentModelPair[] {
  const { agent: agents = ["claude"], model: asked = [configWithUserModels(config, user).default_model] } = request;
  const models = [...new Set(asked.map((name) => resolveModelDisplayName(config, name)))];
  requireAllowedModels(config, user, models);
  for (const model of models) findModel(config, model);
  for (const agent of agents) findAgent(config, agent);
  return models.flatMap((model) => [...new Set(agents)].map((agent) => ({ agent, model })));
}

/** A task's key leaves out its label and its place, so that editing a file loses only the tries of what was changed. */
function pinTask(
  request: RunEvaluationRequest,
  { user, repository }: { user: string; repository: ResolvedRepository },
  project: ProjectSettings | undefined,
  task: EvaluationTask,
  hiddenTests: HiddenTests,
): PinnedTask {
  const options = Object.fromEntries(
    Object.entries(request).filter(([name]) => name in evaluationTryOptionsSchema.shape),
  );
  const start = {
    ...options,
    prompt: task.task,
    base_ref: hiddenTests.base,
    checks: task.checks ?? request.checks ?? AUTO_CHECKS_KEYWORD,
    test_report: task.test_report ?? request.test_report,
    evaluation: { hiddenTests, dependenciesAsOf: task.dependencies_as_of },
  };
  const { repo_url, upload, idempotency_key } = request;
  const place =
    repo_url === undefined ? { repo_path: upload ? request.repo_path : repository.work_tree } : { repo_url };
  return {
    key: hashRequest([
      user,
      repository.common_dir,
      idempotency_key,
      start,
      project?.image,
      project?.services,
      start.checks === AUTO_CHECKS_KEYWORD && project?.checks,
    ]),
    label: task.label ?? hiddenTests.from.slice(0, 8),
    start: { ...start, ...place, upload: upload && { ...upload, base: hiddenTests.base } },
  };
}

/** Remote models go task by task, so that a ceiling leaves them comparable. Local ones follow, a whole model at a time. */
function listTries(config: Config, tasks: PinnedTask[], pairs: AgentModelPair[], tries: number): Try[] {
  const local = pairs.map(({ model }) => model).filter((model) => needsModelServer(config, model));
  return Array.from({ length: tries }, (_, at) => at + 1)
    .flatMap((number) =>
      tasks.flatMap(({ key }, index) =>
        pairs.map((pair) => ({ key: evaluationTryKey(key, pair, number), index, pair, number })),
      ),
    )
    .sort((a, b) => local.indexOf(a.pair.model) - local.indexOf(b.pair.model));
}

/** Undefined for a try that counts and whose task has been removed since. One that does not count is started again. */
async function planTry(
  deps: AdmissionDeps,
  call: ApiCall,
  { label, start }: PinnedTask,
  { key, index, pair, number }: Try,
  running: Map<string, string>,
): Promise<PlannedTask | undefined> {
  const { store } = deps;
  const own = { ...start, ...pair, tryKey: key, label: `Evaluation of ${label.slice(0, 150)}, try ${number}` };
  const request = { ...own, idempotency_key: `evaluation:${hashRequest(own)}` };
  const { solved, handle = "" } = store.tryOutcomes.find(key) ?? {};
  if (solved !== undefined) return store.conversations.has(handle) ? { key, label: own.label, handle } : undefined;
  // It may have been started under another label, or from another checkout.
  const started = running.get(key);
  if (started) return { key, label: own.label, handle: started };
  return planOrFindTask(deps, call, request, true).catch((error) =>
    Promise.reject(toBatchTaskError(index, label, error)),
  );
}

/** Runs the tries that have no outcome yet as one batch of ordinary tasks, and reports on all. */
export async function runEvaluation(
  deps: BatchDeps,
  call: ApiCall,
  request: RunEvaluationRequest,
): Promise<EvaluationReport> {
  const admission = { ...deps.admission, launcher: withCachedLauncherCalls(deps.admission.launcher) };
  const { store } = admission;
  const { user, config } = call;
  const { tries = 1, batch_token_budget, batch_max_cost_usd } = request;
  const pairs = listPairs(call, request);
  const total = request.tasks.length * pairs.length * tries;
  if (total > MAX_BATCH_TASKS)
    throwInvalidRequest(
      `This comes to ${total} tries, and an evaluation may have ${MAX_BATCH_TASKS}; give fewer tasks, pairs or tries.`,
    );

  const source = await identifyAndRefreshRepository(admission, call, request);
  const { origin, pinned, project } = await resolveBaseCommit(admission, call, source, { ref: "HEAD" }, {});
  const from = { user, repository: origin.repository, head: pinned.base };
  const hidden = await resolveHiddenTests(admission.launcher, from, request.tasks);
  const tasks = request.tasks.map((task, index) => pinTask(request, from, project, task, hidden[index] as HiddenTests));
  const repeated = tasks.findIndex(({ key }, index) => tasks.findIndex((other) => other.key === key) < index);
  if (repeated >= 0)
    throw refuseEvaluationTask(request.tasks, repeated, "It repeats an earlier one; remove it, or raise tries.");

  const unjudged = tasks.findIndex(
    ({ start }) => start.test_report === false && namesTests(start.evaluation?.hiddenTests),
  );
  if (unjudged >= 0)
    throw refuseEvaluationTask(
      request.tasks,
      unjudged,
      "must_pass and may_fail need the results of single tests, so test_report cannot be false.",
    );

  const all = listTries(config, tasks, pairs, tries);
  const id = `batch-${hashRequest(all.map(({ key }) => key).sort()).slice(0, 12)}`;
  const models = pairs.map(({ model }) => model);
  assertCeilingHasPrices(config, models, batch_max_cost_usd ?? store.batchCeilings(id).batch_max_cost_usd);
  const running = store.runningTries(user);
  const planned: PlannedTask[] = [];
  for (const each of all) {
    const task = await planTry(admission, { ...call, batch: id }, tasks[each.index] as PinnedTask, each, running);
    if (task) planned.push(task);
  }

  const repo = repositoryName(from.repository);
  const named = tasks.map(({ key, label }) => ({ key, label }));
  const evaluation = { id, user, repo, tasks: named, pairs, tries, startedAt: call.calledAt };
  const hasWork = all.some(({ key }) => store.tryOutcomes.find(key)?.solved === undefined);
  const plan = { id, tasks: planned, needs: [], order: [...planned.keys()] };
  if (hasWork) await deps.batches.start(call, plan, { tasks: [], batch_token_budget, batch_max_cost_usd });
  store.evaluations.put(id, evaluation);
  if (hasWork) await waitForBatch(deps.sources, call, id, request);
  return buildReport(store, evaluation, request.outcomes);
}
