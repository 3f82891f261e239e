import type { TestCounts, TestNames } from "./test-results.js";

const label = (key: string): string => key.replace("_", " ");

/** As in `12 passed, 1 failed; 2 fixed, 1 newly failing`. */
export function formatTestCounts(counts: TestCounts | undefined): string | undefined {
  if (!counts) return undefined;
  const list = (...keys: (keyof TestCounts)[]): string[] =>
    keys.filter((key) => counts[key]).map((key) => `${counts[key]} ${label(key)}`);
  const own = [`${counts.passed} passed`, ...list("failed", "skipped", "flaky")].join(", ");
  const compared = list("fixed", "newly_failing", "missing").join(", ");
  return compared ? `${own}; ${compared}` : own;
}

/** A line for each test. The server has already made each name a single line. */
export function formatTestNames(names: TestNames = {}): string {
  return Object.entries(names)
    .flatMap(([kind, list = []]) => list.map((name) => `${label(kind)}: ${name}`))
    .join("\n");
}
