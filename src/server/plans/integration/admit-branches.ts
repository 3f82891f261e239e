import { AgentboxError, hasCode } from "../../../contract/errors.js";
import { MAX_BATCH_TASKS } from "../../../contract/public/batch.js";
import type { IntegrateRequest } from "../../../contract/public/integrate-api.js";
import type { ApiCall } from "../../access/caller.js";
import { assertFreeSpace } from "../../lifecycle/disk-full-errors.js";
import { requireTaskRepository } from "../../lifecycle/task-repository.js";
import { assertNotDraining } from "../../maintenance/drain.js";
import type { IntegrationTarget } from "../../store/integration-records.js";
import { hashRequest } from "../../tasks/idempotency.js";
import { throwInvalidRequest } from "../../tasks/invalid-request.js";
import { mirrorWithClientHead } from "../../tasks/local-branch.js";
import {
  hasRepositoryField,
  identifyAndRefreshRepository,
  type RepositorySource,
} from "../../tasks/repository-source.js";
import { type AdmissionDeps, checkPythonEnv, resolveBaseCommit } from "../../tasks/validate-and-start.js";
import { batchLockKey } from "../batch-context.js";
import { assertCanPublish } from "./assert-integrable.js";
import { planIntegration } from "./plan-integration.js";
import { listIntegrationSources, type NamedBranch, resolveNamedBranches } from "./resolve-sources.js";

/** Tasks are merged in their own repository, since `repo_path` is often just the caller's current folder. */
async function findTarget(
  deps: AdmissionDeps,
  call: ApiCall,
  named: NamedBranch[],
  request: IntegrateRequest,
): Promise<IntegrationTarget> {
  const resolve = async (source: RepositorySource, ref = request.base_ref ?? "HEAD"): Promise<IntegrationTarget> => {
    const { origin, pinned, project } = await resolveBaseCommit(deps, call, source, { ref }, request);
    return { ...origin, ...pinned, project };
  };
  const task = named.every((each) => each.task) ? named[0]?.task : undefined;
  if (hasRepositoryField(request) || !task) {
    try {
      const target = await resolve(await identifyAndRefreshRepository(deps, call, request), request.upload?.base);
      const isTasks = target.repository.common_dir === task?.repository.common_dir;
      if (isTasks || !named.every(({ byHandle }) => byHandle)) return target;
    } catch (error) {
      if (!task || !hasCode(error, "repository_refused")) throw error;
    }
  }
  const own = task as NonNullable<typeof task>;
  const { repository } = await requireTaskRepository(deps, own.handle);
  const mirror = mirrorWithClientHead(own, request.upload) ?? repository.mirror;
  return resolve(mirror ? { mirror } : { path: repository.work_tree });
}

/**
 * Stores a batch that has no tasks of its own and only integrates, and gives its id. The same branches onto the same
 * branch are the same batch, so a repeat joins it while it runs, and afterwards updates its branch.
 */
export async function admitIntegrationOnlyBatch(
  deps: AdmissionDeps,
  call: ApiCall,
  request: IntegrateRequest,
  drive: (id: string) => void,
): Promise<string> {
  const { store, layout } = deps;
  const { user, config } = call;
  const { base_ref, checks, test_report, allow_base_failures, env, python_env, repair, push, pull_request } = request;
  const given = { base_ref, checks, test_report, allow_base_failures, env, python_env, repair, push, pull_request };
  const options = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  await checkPythonEnv(deps.launcher, call, python_env);
  const target = await findTarget(deps, call, resolveNamedBranches(store, user, request.branches), request);
  const { repository, headBranch } = target;
  await assertCanPublish(deps, call, repository, request);
  // Looking for the target may have found that the tasks' repository has moved.
  const named = resolveNamedBranches(store, user, request.branches);
  const names = [...new Set(named.map(({ task, name }) => task?.handle ?? name.replace(/^refs\/heads\//, "")))];
  const identity = [user, request.idempotency_key, repository.common_dir, base_ref ?? headBranch, names.sort()];
  const id = `batch-${hashRequest(identity).slice(0, 12)}`;

  return deps.locks.run(batchLockKey(id), async () => {
    const before = store.batches.find(id);
    const ceilings = { tokenBudget: request.batch_token_budget, maxCostUsd: request.batch_max_cost_usd };
    if (before?.state === "running") {
      const { tokenBudget, maxCostUsd } = before;
      if (hashRequest([before.options, { tokenBudget, maxCostUsd }]) === hashRequest([options, ceilings])) return id;
      const sentence = `${id} is integrating these branches with other options; wait for it or cancel it first.`;
      throw new AgentboxError("wrong_state", sentence);
    }
    assertNotDraining(layout);
    assertFreeSpace({ config, layout });
    const sources = listIntegrationSources(store, repository.common_dir, named, request);
    if (sources.length > MAX_BATCH_TASKS)
      throwInvalidRequest(
        `That is ${sources.length} branches, and at most ${MAX_BATCH_TASKS} can be integrated at once.`,
      );
    const pass = (before?.pass ?? 0) + 1;
    const asked = { id, user, pass, target, sources, options, named: true, repair };
    const plan = await planIntegration(deps, asked, call.signal);
    const startedAt = Date.now();
    store.transaction(() => {
      const times = { startedAt, createdAt: before?.createdAt ?? startedAt };
      store.batches.put(id, { id, user, options, integrate: true, state: "running", pass, ...ceilings, ...times });
      store.batchMembers.put(id, []);
      store.integrations.put(id, { ...store.integrations.find(id), id, user, plan });
    });
    drive(id);
    return id;
  });
}
