import { type HistoryCommit, MAX_COMMITS_PER_READ } from "../../contract/internal/git-history-api.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import {
  COMMIT_DROP_REASONS,
  type DroppedCommit,
  type EvaluationTask,
  type MineCommitsRequest,
  type MineCommitsResult,
} from "../../contract/public/evaluation-api.js";
import type { Warning } from "../../contract/public/results.js";
import type { ApiCall } from "../access/caller.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { msToSeconds } from "../results/timings.js";
import type { LauncherClient } from "../rpc-clients.js";
import { taskTitle } from "../tasks/build-jobs.js";
import { identifyAndRefreshRepository } from "../tasks/repository-source.js";
import { type AdmissionDeps, resolveBaseCommit } from "../tasks/validate-and-start.js";
import { type CommitDropDetails, tryMakeTaskFromCommit } from "./commit-to-task.js";
import { commitMessageToPrompt, findReasonToDropCommit } from "./screen-commits.js";

const DEFAULT_COUNT = 20;
const DEFAULT_MAX_COMMITS = 2000;
/** After so many, older commits are unlikely to run either, and each costs a set-up. */
const MAX_BROKEN_IN_A_ROW = 20;
const BROKEN: CommitDropDetails["reason"][] = ["no_test_command", "setup_failed", "fails_on_commit", "no_verdict"];

async function* walkHistory(
  launcher: LauncherClient,
  { user, signal }: ApiCall,
  from: { repository: ResolvedRepository; head: string },
  maxCommits: number,
): AsyncGenerator<HistoryCommit> {
  for (let skip = 0; skip < maxCommits; skip += MAX_COMMITS_PER_READ) {
    const count = Math.min(MAX_COMMITS_PER_READ, maxCommits - skip);
    const { commits } = await launcher("read_history", { user, ...from, skip, count }, signal);
    yield* commits;
    if (commits.length < count) return;
  }
}

function shortfallWarnings(found: number, count: number, cause: "broken" | "max_commits" | "history"): Warning[] {
  const why = {
    broken: `${MAX_BROKEN_IN_A_ROW} commits in a row could not be tested; read their checks, and give checks or a setup that works for them`,
    max_commits: "no more commits were looked at; raise max_commits",
    history: "the history has no more; if this is a shallow clone, deepen it",
  };
  const message = `Only ${found} of the ${count} tasks ${found === 1 ? "was" : "were"} found, since ${why[cause]}.`;
  return found < count ? [{ code: "too_few_tasks", message }] : [];
}

/** Finds the newest commits that make valid tasks. It stores nothing but ordinary checks. */
export async function mineTasks(
  admission: AdmissionDeps,
  sources: ResultDeps,
  given: ApiCall,
  request: MineCommitsRequest,
): Promise<MineCommitsResult> {
  const { count = DEFAULT_COUNT, max_commits = DEFAULT_MAX_COMMITS } = request;
  const source = await identifyAndRefreshRepository(admission, given, request);
  const { origin, pinned } = await resolveBaseCommit(admission, given, source, { ref: "HEAD" }, {});
  const { repository } = origin;

  let message = "Reading the history.";
  const report = (): void => given.progress({ handle: "", invocation_id: "", phase: "check", message });
  // The checks' own progress only keeps the call alive.
  const context = { admission, sources, source, request, passedMs: [], call: { ...given, progress: report } };
  const outcomes = new Map<HistoryCommit, EvaluationTask | CommitDropDetails | undefined>();
  const running = new Set<Promise<void>>();
  const seen = new Set<string>();
  let [found, tried, brokenInARow] = [0, 0, 0];
  const start = async (commit: HistoryCommit): Promise<void> => {
    tried++;
    const outcome = await tryMakeTaskFromCommit(context, commit);
    outcomes.set(commit, outcome);
    const reason = "reason" in outcome ? outcome.reason : undefined;
    found += Number(!reason);
    brokenInARow = reason && BROKEN.includes(reason) ? brokenInARow + 1 : 0;
    message = `${found} of ${count} found: ${commit.commit.slice(0, 8)} ${reason ? COMMIT_DROP_REASONS[reason] : "is a task"}.`;
    report();
  };

  report();
  try {
    for await (const commit of walkHistory(admission.launcher, given, { repository, head: pinned.base }, max_commits)) {
      const reason = findReasonToDropCommit(commit, seen);
      outcomes.set(commit, reason && { reason });
      if (reason) continue;
      seen.add(commitMessageToPrompt(commit.message));
      const trial: Promise<void> = start(commit).then(() => void running.delete(trial));
      // It is awaited below, unless another fails first.
      trial.catch(() => {});
      running.add(trial);
      // No more are tried at once than are still needed, so that the result is the newest `count`.
      while (running.size > 0 && running.size >= Math.min(given.config.limits.max_checks, count - found))
        await Promise.race(running);
      if (found >= count || brokenInARow >= MAX_BROKEN_IN_A_ROW) break;
    }
    await Promise.all(running);
  } finally {
    await Promise.allSettled(running);
  }

  const tasks: EvaluationTask[] = [];
  const dropped: DroppedCommit[] = [];
  for (const [{ commit, message: text }, outcome] of outcomes) {
    if (outcome && "reason" in outcome) dropped.push({ commit, subject: taskTitle(undefined, text), ...outcome });
    else if (outcome) tasks.push(outcome);
  }
  const cause =
    brokenInARow >= MAX_BROKEN_IN_A_ROW ? "broken" : outcomes.size >= max_commits ? "max_commits" : "history";
  return {
    ...{ repo: repositoryName(repository), tasks, dropped, commits: outcomes.size, tried },
    seconds: msToSeconds(Date.now() - given.calledAt),
    warnings: shortfallWarnings(found, count, cause),
  };
}
