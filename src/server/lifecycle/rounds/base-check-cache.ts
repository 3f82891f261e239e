import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import { sha256OfJson } from "../../../util/digest.js";
import { ensureDir, readJsonIfExists, writeFileDurably } from "../../../util/files.js";
import { baseCommitToCheck } from "../../store/new-base-follow-ups.js";
import type { AgentSession, CheckJob, Invocation, Run, TestResults } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { BASE_CHECK_MARKER, createFirstRuns, deriveCheckJob, testBaselineCommit } from "./create-runs.js";

export interface CheckStorage {
  store: Store;
  layout: DataDirLayout;
}

/** All that a check's result depends on: the commit, the command and its surroundings. */
export function checkCacheKey(
  { user, repository }: Pick<Invocation, "user" | "repository">,
  job: CheckJob,
  commit: string,
): string {
  const { format, command, testReport, keepGoing, env, pythonEnv, project, hiddenTests } = job;
  const { image, setup, servicesDigest } = project ?? {};
  const check = [format, command, testReport, keepGoing, env, pythonEnv, ...(hiddenTests ? [hiddenTests] : [])];
  return sha256OfJson(user, repository.common_dir, commit, check, image, setup?.recipe, servicesDigest);
}

/** The cache may expire before the invocation ends, so it gets a copy. */
function copyBaseTests(layout: DataDirLayout, id: string, tests: TestResults | undefined): void {
  if (!tests) return;
  ensureDir(layout.invocationDir(id), 0o700);
  writeFileDurably(layout.invocationFile(id, "base-tests.json"), JSON.stringify(tests));
}

/** Gives a new invocation what earlier tasks found out about its bases, and returns the runs that it begins with. */
export function useCachedBaseChecks(
  { store, layout }: CheckStorage,
  invocation: Invocation,
  session?: AgentSession,
): Run[] {
  const { id, job, strategy } = invocation;
  if (strategy?.checks === undefined || invocation.awaitsNeeds) return createFirstRuns(invocation, session);
  const check = deriveCheckJob(job, strategy, 0);
  const [ofBase, ofTestBase] = [baseCommitToCheck(invocation), testBaselineCommit(invocation)].map((commit) =>
    store.baseChecks.find(checkCacheKey(invocation, check, commit)),
  );
  invocation.basePassed = ofBase?.passed;
  copyBaseTests(layout, id, ofTestBase?.tests);
  return createFirstRuns(invocation, session, ofTestBase !== undefined);
}

/** Tasks that are accepted together all queue a check of their base. Says whether this one's result is known by now. */
export function adoptCachedBaseCheck(
  { store, layout }: CheckStorage,
  { invocation: id, job, checkOf, parent }: Run,
): boolean {
  if (checkOf !== BASE_CHECK_MARKER || job.type !== "check") return false;
  const invocation = store.invocations.get(id);
  const cached = store.baseChecks.find(checkCacheKey(invocation, job, parent));
  if (!cached) return false;
  if (parent === testBaselineCommit(invocation)) copyBaseTests(layout, id, cached.tests);
  if (parent === baseCommitToCheck(invocation)) store.invocations.update(id, { basePassed: cached.passed });
  return true;
}

/** Stores the result of a base's check, if it has one. */
export function cacheBaseCheck({ store, layout }: CheckStorage, invocation: Invocation, check: Run): void {
  const { job, failure, dropped, environment, parent } = check;
  if (job.type !== "check" || dropped || check.usedCache) return;
  const passed = !failure;
  const exited = passed || failure.kind === "checks_failed";
  const hung = failure?.kind === "timeout" && job.timeoutMs === invocation.strategy?.checkTimeoutMs;
  // A timeout may be due to a busy machine, and a set-up may work next time, so such results are not cached.
  if (exited && !environment?.failure) {
    const tests = check.tests && readJsonIfExists<TestResults>(layout.runFile(check.id, "tests.json"));
    store.baseChecks.put(checkCacheKey(invocation, job, parent), { passed, checkedAt: Date.now(), tests });
  }
  if (parent === baseCommitToCheck(invocation) && (exited || hung || failure?.kind === "out_of_memory"))
    store.invocations.update(invocation.id, { basePassed: passed });
}
