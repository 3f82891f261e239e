import { readJsonIfExists } from "../../../util/files.js";
import type { Invocation, Run, TestResults } from "../../store/records.js";
import { whyBaseFailuresAreNotAllowed } from "../../test-results/base-failures-rule.js";
import { summariseTests } from "../../test-results/compare-results.js";
import { type CheckStorage, cacheBaseCheck } from "./base-check-cache.js";
import { BASE_CHECK_MARKER, testBaselineCommit } from "./create-runs.js";
import { loadTestResults, withFlakyTests } from "./flaky-tests.js";

function compareCheck(
  storage: CheckStorage,
  invocation: Invocation,
  check: Run,
  base: TestResults | undefined,
): Partial<Run> {
  const { failure, dropped } = check;
  // A check that hung or was stopped had no chance to report its tests.
  if (dropped || (failure && failure.kind !== "checks_failed")) return { comparison: {} };
  const stored = check.tests && loadTestResults(storage, check.id);
  const results = stored && withFlakyTests(storage, check, stored);
  const tests = summariseTests(results, base);
  if (!failure || !invocation.strategy?.allowBaseFailures) return { tests, comparison: {} };
  const refusal = whyBaseFailuresAreNotAllowed(results, base);
  return refusal ? { tests, comparison: { refusal } } : { tests, comparison: { allowed: true }, failure: undefined };
}

/** Caches the bases' checks as they end, and compares each ended check with the base's. Returns the runs as they then are. */
export function compareChecksWithBase(storage: CheckStorage, id: string): Run[] {
  const { store, layout } = storage;
  const invocation = store.invocations.get(id);
  const runs = store.runsOf(id);
  const baseRun = runs.find(
    ({ checkOf, parent }) => checkOf === BASE_CHECK_MARKER && parent === testBaselineCommit(invocation),
  );
  const loadBase = (): TestResults | undefined =>
    baseRun && !baseRun.usedCache
      ? baseRun.tests && loadTestResults(storage, baseRun.id)
      : readJsonIfExists(layout.invocationFile(id, "base-tests.json"));
  return runs.map((run) => {
    if (run.checkOf === undefined || run.phase !== "done" || run.comparison) return run;
    if (run.checkOf === BASE_CHECK_MARKER) {
      cacheBaseCheck(storage, invocation, run);
      return store.runs.update(run.id, { comparison: {} });
    }
    if (baseRun && baseRun.phase !== "done") return run;
    return store.runs.update(run.id, compareCheck(storage, invocation, run, loadBase()));
  });
}
