import type { Integration } from "../../../contract/public/integration.js";
import type { Warning } from "../../../contract/public/results.js";
import type { FlagCode } from "../../../contract/public/review-flags.js";
import { truncateCommand } from "../../projects/project-warnings.js";
import type { ResultDeps } from "../../results/result-without-untrusted.js";
import { computeWholeBranchFigures } from "../../results/whole-branch.js";
import { flagsOfCheck } from "../../store/attempt-rounds.js";
import type { IntegrationCandidate, IntegrationPlan } from "../../store/integration-records.js";
import { findEffectiveInvocation } from "../../store/new-base-follow-ups.js";
import type { IntegrationCheckRunner, JudgedCheck } from "./integration-check-runner.js";
import { describeExclusion, type ExclusionFacts } from "./left-out-reasons.js";
import type { QueueOutcome } from "./merge-queue.js";
import type { BatchQueueSteps } from "./queue-steps.js";

const UNVERIFIED: Warning = {
  code: "unverified",
  message: "The merged work is unverified, since it has no checks; give checks, or commit them in .agentbox.yaml.",
};

function describeIncluded(sources: ResultDeps, { task }: IntegrationCandidate): Integration["included"][number] {
  if (task.handle === undefined) return task;
  const invocations = sources.store.invocationsOf(task.handle);
  const { flags } = computeWholeBranchFigures(sources, findEffectiveInvocation(invocations));
  // That flag is about the task's own branch.
  const shown = flags.filter((code) => code !== "merge_conflict");
  const repaired = invocations.some(({ newBase }) => newBase?.accepted && newBase.reason !== "stale");
  return { ...task, repaired: repaired || undefined, review_flags: shown.length > 0 ? shown : undefined };
}

/** The verdict of all the checks on the last commit. The figures of tests are given only where there is one check. */
function describeChecks(
  plan: IntegrationPlan,
  checks: IntegrationCheckRunner,
  { checks: passes }: QueueOutcome,
  commit: string,
): { summary: Integration["checks"]; flags: FlagCode[] } {
  const judged = passes.map(({ check }) => checks.find(commit, check) as JudgedCheck);
  const [first] = judged;
  if (!first) return { summary: undefined, flags: [] };
  const onBase = passes.map(({ check }) => checks.basePassed(check));
  const commands = new Set(passes.map(({ check }) => plan.checks[check]?.checks));
  const summary = {
    command: truncateCommand([...commands].join("\n")),
    passed: judged.every(({ passed }) => passed),
    base_passed: onBase.includes(false) ? false : onBase.every(Boolean) || undefined,
    base_failures_allowed: judged.some(({ allowed }) => allowed) || undefined,
    exit_code: (judged.find(({ allowed }) => allowed) ?? first).run.end?.exit_code,
    timed_out: false,
    tests: judged.length === 1 ? first.tests?.counts : undefined,
  };
  const flags = judged.flatMap(({ run, tests }) => flagsOfCheck({ ...run, tests }));
  return { summary, flags: passes.some(({ isFlaky }) => isFlaky) ? [...flags, "tests_flaky"] : flags };
}

/** The queue's outcome as callers see it, before it has a branch. */
export function buildIntegrationResult(
  sources: ResultDeps,
  plan: IntegrationPlan,
  { steps, checks }: { steps: BatchQueueSteps; checks: IntegrationCheckRunner },
  outcome: QueueOutcome,
): Integration {
  const { base } = plan.target;
  const candidateOf = (id: string): IntegrationCandidate => steps.candidates.get(id) as IntegrationCandidate;
  const facts: ExclusionFacts = {
    base,
    taskOf: (id) => candidateOf(id).task,
    failedCheck: (commit, check) => checks.find(commit, check)?.handle,
    whyNotRepaired: (id) => steps.whyNotRepaired.get(id) ?? "",
    isUnreadable: (id) => steps.unreadable.has(id),
    notRun: checks.notRun,
  };
  const fromQueue = plan.candidates.flatMap(({ id }) => {
    const why = outcome.leftOut.get(id);
    return why ? [describeExclusion(id, why, facts)] : [];
  });
  const included = outcome.included.map(({ entry }) => describeIncluded(sources, candidateOf(entry.id)));
  const commit = outcome.included.at(-1)?.commit;
  const verdict = commit === undefined ? undefined : describeChecks(plan, checks, outcome, commit);
  const flags = new Set([...included.flatMap(({ review_flags = [] }) => review_flags), ...(verdict?.flags ?? [])]);
  return {
    commit,
    base,
    checks: verdict?.summary,
    review_flags: flags.size > 0 ? [...flags] : undefined,
    included,
    left_out: [...fromQueue, ...plan.excluded],
    warnings: verdict && !verdict.summary ? [UNVERIFIED] : [],
  };
}
