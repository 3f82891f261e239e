import type { HistoryCommit } from "../../contract/internal/git-history-api.js";
import type { DroppedCommit, EvaluationTask, MineCommitsRequest } from "../../contract/public/evaluation-api.js";
import { AUTO_CHECKS_KEYWORD } from "../../contract/public/requests.js";
import { sha256OfJson } from "../../util/digest.js";
import type { ApiCall } from "../access/caller.js";
import { checkCacheKey } from "../lifecycle/rounds/base-check-cache.js";
import { loadTestResults } from "../lifecycle/rounds/flaky-tests.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { phaseDurationMs } from "../results/timings.js";
import type { CheckJob, Run } from "../store/records.js";
import { buildCheckJob } from "../tasks/build-jobs.js";
import type { RepositorySource } from "../tasks/repository-source.js";
import { type CheckTarget, startIdempotentCheck } from "../tasks/start-idempotent-check.js";
import { type AdmissionDeps, resolveBaseCommit } from "../tasks/validate-and-start.js";
import { waitForTaskEnd } from "../tasks/wait.js";
import { type CheckResults, chooseHiddenTestLists, doRechecksConfirmTestLists } from "./choose-tests.js";
import { commitMessageToPrompt } from "./screen-commits.js";

export interface MiningContext {
  admission: AdmissionDeps;
  sources: ResultDeps;
  call: ApiCall;
  source: RepositorySource;
  request: MineCommitsRequest;
  /** How long each check that passed has taken. */
  passedMs: number[];
}

export type CommitDropDetails = Pick<DroppedCommit, "reason" | "check">;

interface EndedCheck extends CheckResults {
  handle: string;
  /** Set if the check says nothing about the commit. */
  problem: "setup_failed" | "no_verdict" | undefined;
  /** Whether an optional step of its set-up failed. */
  isSetupIncomplete: boolean;
}

function findProblem({ dropped, failure }: Run): EndedCheck["problem"] {
  if (dropped) return "no_verdict";
  if (failure?.kind === "setup_failed") return "setup_failed";
  return !failure || failure.kind === "checks_failed" ? undefined : "no_verdict";
}

const MIN_TIMEOUT_MS = 120_000;
const TIMEOUT_FACTOR = 20;

/** Old tests often hang where they fail, and each would otherwise take the host's whole `check_timeout`. */
export function shortenTimeout(timeoutMs: number, passedMs: number[]): number {
  if (passedMs.length === 0) return timeoutMs;
  return Math.min(timeoutMs, Math.max(MIN_TIMEOUT_MS, TIMEOUT_FACTOR * Math.max(...passedMs)));
}

/** An earlier call's check counts if it gave a verdict, so mining that was interrupted loses nothing. */
async function runCheck(
  context: MiningContext,
  target: CheckTarget,
  job: CheckJob,
  round: number,
): Promise<EndedCheck> {
  const { admission, sources, call, passedMs } = context;
  const { store } = admission;
  const stem = sha256OfJson(checkCacheKey({ ...target, user: call.user }, job, target.base), round);
  for (let number = 0; ; number++) {
    call.signal.throwIfAborted();
    const key = `mine:${stem}:${number}`;
    const timed = { ...job, timeoutMs: shortenTimeout(job.timeoutMs, passedMs) };
    const { id } =
      store.findByIdempotencyKey(call.user, key) ?? startIdempotentCheck(admission, call, target, timed, key);
    const { handle, completedAt = 0 } = await waitForTaskEnd(sources, call, id);
    const run = store.runsOf(id)[0] as Run;
    const results = run.tests && loadTestResults(admission, run.id);
    const problem = findProblem(run);
    if (!problem && !run.failure) passedMs.push(phaseDurationMs(run, "work", completedAt));
    const isSetupIncomplete = run.environment?.failure !== undefined;
    const isUsable = !problem && !isSetupIncomplete && !(run.tests && !results);
    if (isUsable || completedAt >= call.calledAt)
      return { handle, problem, isSetupIncomplete, passed: !run.failure, results };
  }
}

interface Trial {
  outcome: EvaluationTask | CommitDropDetails;
  /** Whether newer dependencies might change it. */
  mayBeTooOld?: boolean;
}

async function tryWithDependencies(context: MiningContext, candidate: HistoryCommit, date?: string): Promise<Trial> {
  const { admission, call, source, request } = context;
  const { commit, parent, test_files } = candidate;
  const asked = { ownSetup: { asOf: date } };
  const resolved = await resolveBaseCommit(admission, call, source, { ref: parent?.commit }, asked);
  const { project, origin, pinned } = resolved;
  const command = request.checks?.trim() === AUTO_CHECKS_KEYWORD ? undefined : request.checks;
  if (command === undefined && project?.testCommand === undefined) return { outcome: { reason: "no_test_command" } };
  const isDated = date !== undefined && project?.setup?.isDated === true;
  const { base } = pinned;
  const hiddenTests = { base, from: commit, files: test_files, mustPass: [], mayFail: [] };
  const job = {
    ...buildCheckJob(call.config, { ...request, command }, project),
    project,
    keepGoing: true,
    hiddenTests,
  };
  const check = (at: string, round: number): Promise<EndedCheck> =>
    runCheck(context, { ...origin, ...pinned, base: at }, job, round);
  const drop = (reason: CommitDropDetails["reason"], { handle, problem, results }: EndedCheck): Trial => ({
    outcome: { reason: problem ?? reason, check: handle },
    mayBeTooOld:
      isDated &&
      ((problem ?? reason) === "setup_failed" ||
        (reason === "fails_on_commit" && !results?.runners.some(({ passed }) => passed.length))),
  });

  const before = await check(base, 1);
  if (before.problem || before.passed) return drop("passes_on_parent", before);
  const after = await check(commit, 1);
  const lists = chooseHiddenTestLists(before, after, candidate.test_patch);
  if (after.problem) return drop(after.problem, after);
  if (typeof lists === "string") return drop(after.isSetupIncomplete ? "setup_failed" : lists, after);
  const [beforeAgain, afterAgain] = [await check(base, 2), await check(commit, 2)];
  const undecided = [beforeAgain, afterAgain].find(({ problem }) => problem);
  if (undecided || !doRechecksConfirmTestLists(beforeAgain, afterAgain, lists))
    return drop("flaky", undecided ?? afterAgain);
  return {
    outcome: {
      label: commit.slice(0, 8),
      task: commitMessageToPrompt(candidate.message),
      base,
      tests_from: commit,
      test_files,
      ...Object.fromEntries(Object.entries(lists).filter(([, names]) => names.length > 0)),
      dependencies_as_of: isDated ? date : undefined,
      allow_incomplete_setup: afterAgain.isSetupIncomplete || undefined,
      checks: job.command,
      test_report: job.testReport,
    },
  };
}

/** Checks the commit's tests on its parent and on it, twice. Old packages may not work with today's tools, and then the newest are tried. */
export async function tryMakeTaskFromCommit(
  context: MiningContext,
  candidate: HistoryCommit,
): Promise<EvaluationTask | CommitDropDetails> {
  const date = new Date((candidate.parent?.date ?? 0) * 1000).toISOString().replace(".000", "");
  const { outcome, mayBeTooOld } = await tryWithDependencies(context, candidate, date);
  return mayBeTooOld ? (await tryWithDependencies(context, candidate)).outcome : outcome;
}
