import { expect, test } from "vitest";
import { FLAG_CODES } from "../../../src/contract/public/review-flags.js";
import { truncateBatchResult } from "../../../src/server/results/truncate.js";

function batchOf(fields, allConflict) {
  const tasks = Array.from({ length: 100 }, (_, index) => ({
    handle: `patient-flamingo-${1000 + index}`,
    state: "failed",
    kind: "checks_failed",
    started_now: true,
    newly_ended: true,
    branch: `agent/patient-flamingo-${1000 + index}`,
    checks_passed: false,
    base_passed: false,
    changes: { files: 12, insertions: 1234, deletions: 123 },
    tokens: 1_234_567,
    cost_usd: 1.234567891,
    ...fields,
  }));
  const pairs = tasks.flatMap((a, index) => tasks.slice(index + 1).map((b) => [a.branch, b.branch]));
  const conflicts = allConflict ? pairs : pairs.slice(0, 20);
  return { condition_met: true, totals: { tasks: 100 }, tasks, conflicts, warnings: [], truncated: false };
}

test("a hundred ordinary tasks fit whole", () => {
  const batch = batchOf({ label: "Port the date parser to the new API", review_flags: ["tests_edited"] }, false);
  expect(truncateBatchResult(batch, 45_000)).toEqual(batch);
});

test.each([45_000, 9000])("the largest result is cut to %i characters and keeps every task", (maxChars) => {
  const batch = batchOf({ label: '"'.repeat(200), review_flags: FLAG_CODES, conflicts: 99 }, true);
  const fitted = truncateBatchResult(batch, maxChars);
  expect(JSON.stringify(fitted).length).toBeLessThanOrEqual(maxChars);
  expect(fitted.tasks.map(({ handle }) => handle)).toEqual(batch.tasks.map(({ handle }) => handle));
  expect([fitted.truncated, fitted.conflicts[0]]).toEqual([true, batch.conflicts[0]]);
});
