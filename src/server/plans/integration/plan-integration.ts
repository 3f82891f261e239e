import type { Contribution } from "../../../contract/internal/merge-api.js";
import type { IntegratedTask, LeftOutTask } from "../../../contract/public/integration.js";
import type { CheckRequest, StartRequest } from "../../../contract/public/requests.js";
import { sha256OfJson } from "../../../util/digest.js";
import { readContributions } from "../../merging/contributions.js";
import { projectTestReport, resolveCheckCommand } from "../../projects/resolve-project-settings.js";
import { stateIgnoringDelivery } from "../../publishing/describe-branch.js";
import type {
  IntegrationCandidate,
  IntegrationCheckSettings,
  IntegrationPlan,
  IntegrationTarget,
} from "../../store/integration-records.js";
import { findEffectiveInvocation } from "../../store/new-base-follow-ups.js";
import type { Invocation, ProjectSettings } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { resolveTestOptions } from "../../tasks/build-jobs.js";
import type { AdmissionDeps } from "../../tasks/validate-and-start.js";
import { sortAfterParents } from "../task-graph.js";
import { describeEarlyExclusion, describeExclusionByNeed } from "./left-out-reasons.js";

/** A task, or a revision that is no task's. `needs` holds the ids of other sources. */
export type IntegrationSource = { id: string; task: IntegratedTask; needs: string[] } & (
  | { handle: string; localTip?: string | undefined }
  | { ref: string }
);

export type CheckOptions = Pick<StartRequest, "checks" | "test_report" | "allow_base_failures"> &
  Pick<CheckRequest, "env" | "python_env">;

export interface IntegrationPlanRequest {
  id: string;
  user: string;
  pass: number;
  target: IntegrationTarget;
  sources: IntegrationSource[];
  options: CheckOptions;
  /** Whether a user named these sources. If so, `options` override the tasks' own, and a task need not have passed. */
  named: boolean;
  repair?: number | undefined;
}

export function toIntegratedTask(store: Store, handle: string, label?: string): IntegratedTask {
  const { branch, tip, closedAt } = store.conversations.get(handle);
  return { handle, label, branch: tip && !closedAt ? branch : undefined };
}

/** The check that these options ask for, or else the project's. */
function resolveMergedCheck(options: CheckOptions, project: ProjectSettings | undefined): IntegrationCheckSettings {
  const asked = options.checks ?? project?.checks;
  const checks = asked ? resolveCheckCommand(asked, project) : undefined;
  const defaults = { testReport: projectTestReport(checks, project), allowBaseFailures: project?.allowBaseFailures };
  const tests = checks === undefined ? {} : resolveTestOptions(options, checks, defaults);
  return { checks, ...tests, env: options.env ?? {}, pythonEnv: options.python_env };
}

function chooseCheck(
  { options, named, target }: IntegrationPlanRequest,
  task: Invocation | undefined,
): IntegrationCheckSettings {
  const { checks, testReport, allowBaseFailures } = task?.strategy ?? {};
  const own = task && { env: task.job.env, python_env: task.job.pythonEnv };
  if (!task || checks === undefined || (named && options.checks !== undefined))
    return resolveMergedCheck({ ...own, ...options }, target.project);
  const tests = named ? resolveTestOptions(options, checks, { testReport, allowBaseFailures }) : undefined;
  const given = named ? options : {};
  const [env, pythonEnv] = [{ ...task.job.env, ...given.env }, given.python_env ?? task.job.pythonEnv];
  return { checks, testReport, allowBaseFailures, ...tests, env, pythonEnv };
}

function keyOfCheck({ checks, testReport, allowBaseFailures, env, pythonEnv }: IntegrationCheckSettings): string {
  const variables = Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1));
  return sha256OfJson(checks, testReport, allowBaseFailures ?? false, variables, pythonEnv).slice(0, 16);
}

/** Whether the task began on a commit that failed the checks which it then passed. */
function fixesBase(store: Store, task: Invocation | undefined, check: IntegrationCheckSettings): boolean {
  const first = task && store.invocationsOf(task.handle)[0];
  return first?.basePassed === false && first.strategy?.checks === check.checks && !check.allowBaseFailures;
}

type Work = Map<IntegrationSource, Contribution | undefined>;

/**
 * Puts each source after those that it needs, which include one whose tip it began on. What was included before stays in
 * its order and comes first, so that new work is added on top and cannot displace it.
 */
function orderWork(given: Work, included: IntegratedTask[]): Work {
  const byTip = new Map(
    [...given].flatMap(([{ id }, work]) => (work && work.base !== work.tip ? [[work.tip, id]] : [])),
  );
  const byId = new Map(
    [...given].map(([source, work]) => {
      const below = byTip.get(work?.base ?? "");
      const needs = below === undefined ? source.needs : [...new Set([...source.needs, below])];
      return [source.id, [{ ...source, needs }, work] as const];
    }),
  );
  const first = included.map(({ handle, branch }) => handle ?? branch ?? "");
  const { order } = sortAfterParents([...first, ...byId.keys()], (id) => byId.get(id)?.[0].needs ?? []);
  return new Map(order.map((id) => byId.get(id)).filter((entry) => entry !== undefined));
}

/** The ids of the tasks that were cleaned up and whose work the base has, as after a merge. */
async function findMergedEarlier(
  { launcher, store }: AdmissionDeps,
  { user, target }: IntegrationPlanRequest,
  work: Work,
  signal: AbortSignal,
): Promise<Set<string>> {
  const closed = [...work].flatMap(([source, contribution]) =>
    contribution && "handle" in source && store.conversations.get(source.handle).closedAt
      ? [{ id: source.id, contribution }]
      : [],
  );
  if (closed.length === 0) return new Set();
  const contributions = closed.map(({ contribution }) => contribution);
  const request = { user, repository: target.repository, onto: target.base, contributions, date: 0 };
  const { outcomes } = await launcher("merge_contributions", request, signal);
  return new Set(closed.filter((_, index) => outcomes[index]?.status === "empty").map(({ id }) => id));
}

/** Reads each source's present work, and decides which of them go to the merge queue and with which checks. */
export async function planIntegration(
  deps: AdmissionDeps,
  request: IntegrationPlanRequest,
  signal: AbortSignal,
): Promise<IntegrationPlan> {
  const { store } = deps;
  const { id, user, pass, target, sources, named, repair } = request;
  const earlier = store.integrations.find(id);
  const place = { user, repository: target.repository, onto: target.base };
  const contributions = await readContributions(deps, place, sources, signal);
  const given: Work = new Map(sources.map((source, index) => [source, contributions[index]]));
  const work = orderWork(given, earlier?.ended?.outcome.included ?? []);
  const mergedEarlier = await findMergedEarlier(deps, request, work, signal);

  const candidates: IntegrationCandidate[] = [];
  const excluded = new Map<string, LeftOutTask>();
  const checks: IntegrationPlan["checks"] = {};
  /** For a source with no changes, the candidates that stand in for it as a need. */
  const standIns = new Map<string, string[]>();
  for (const [source, contribution] of work) {
    const { id, task } = source;
    const standing = "handle" in source ? findEffectiveInvocation(store.invocationsOf(source.handle)) : undefined;
    const needs = [...new Set(source.needs.flatMap((need) => standIns.get(need) ?? need))];
    const missing = needs.map((need) => excluded.get(need)).find(Boolean);
    const state = standing && !(named && contribution) ? stateIgnoringDelivery(standing) : "completed";
    const isClosed = standing && store.conversations.get(standing.handle).closedAt !== undefined;
    if (state === "completed" && (!contribution || mergedEarlier.has(id))) {
      standIns.set(id, mergedEarlier.has(id) ? [] : needs);
      // A question or a review was never meant to be merged.
      const isReadOnly = standing?.job.type === "agent" && standing.job.readOnly;
      if (!isReadOnly) excluded.set(id, describeEarlyExclusion(task, "no_changes"));
    } else if (missing && (state === "completed" || standing?.failure?.kind === "dependency_failed"))
      excluded.set(id, describeExclusionByNeed(task, missing));
    else if (state !== "completed" || !contribution)
      excluded.set(id, describeEarlyExclusion(task, state === "cancelled" ? state : "failed", standing?.failure?.kind));
    else if (isClosed) excluded.set(id, describeEarlyExclusion(task, "cleaned_up"));
    else {
      const check = chooseCheck(request, standing);
      const key = check.checks === undefined ? undefined : keyOfCheck(check);
      if (key) checks[key] = check;
      candidates.push({ id, task, contribution, needs, check: key, fixesBase: fixesBase(store, standing, check) });
    }
  }
  // With the same date, work that has not changed keeps its commits, and so its checks' verdicts.
  const date = earlier?.plan.target.base === target.base ? earlier.plan.date : Math.floor(Date.now() / 1000);
  return { pass, target, date, candidates, excluded: [...excluded.values()], checks, repair };
}
