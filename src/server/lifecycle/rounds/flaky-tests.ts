import { readJsonIfExists } from "../../../util/files.js";
import type { CheckJob, Run, TestResults } from "../../store/records.js";
import { markFlakyTests } from "../../test-results/compare-results.js";
import { type CheckStorage, checkCacheKey } from "./base-check-cache.js";

/** How many checks of one commit are compared with each other. */
const MAX_CHECKS = 4;

function historyKey({ store }: CheckStorage, { invocation, job, parent }: Run): string {
  return `runs-${checkCacheKey(store.invocations.get(invocation), { ...(job as CheckJob), format: undefined, keepGoing: undefined }, parent)}`;
}

/** Undefined if the check had none, or has been cleaned up. */
export function loadTestResults({ layout }: CheckStorage, run: string): TestResults | undefined {
  return readJsonIfExists(layout.runFile(run, "tests.json"));
}

/** Notes that this run has test results for its commit. The note expires with the cached base checks. */
export function addToCheckHistory(storage: CheckStorage, check: Run): void {
  const key = historyKey(storage, check);
  const earlier = storage.store.checkHistories.find(key)?.runs.filter((id) => id !== check.id) ?? [];
  storage.store.checkHistories.put(key, { runs: [...earlier, check.id].slice(-MAX_CHECKS), checkedAt: Date.now() });
}

/** Marks the tests that had the other outcome in another check of the same commit, with the same command. */
export function withFlakyTests(storage: CheckStorage, check: Run, results: TestResults): TestResults {
  const others =
    storage.store.checkHistories.find(historyKey(storage, check))?.runs.filter((id) => id !== check.id) ?? [];
  return others.flatMap((id) => loadTestResults(storage, id) ?? []).reduce(markFlakyTests, results);
}
