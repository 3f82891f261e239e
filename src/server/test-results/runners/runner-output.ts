import type { IncompleteResultsReason, RunnerResults } from "../../store/records.js";

export type TestStatus = "passed" | "failed" | "skipped";

export interface TestCase {
  name: string;
  status: TestStatus;
  /** Whether the runner itself saw it both fail and pass. */
  flaky?: boolean;
}

/** What one run of a test runner reported. */
export interface TestRunnerResult {
  runner: string;
  tests: TestCase[];
  /** The runner's own counts, if it printed them. They are believed over `tests`. */
  totals?: RunnerResults["unnamed"] | undefined;
  gap?: IncompleteResultsReason | undefined;
  /** Failures that are not whole tests, such as subtests and coverage thresholds. */
  otherFailures?: string[];
  /** The index of its summary in the lines of the check's output. */
  summaryLine?: number;
}

/** Finds a runner's runs in the lines of a check's output. A run that printed no summary is not one. */
export type OutputReader = (lines: string[]) => TestRunnerResult[];

/** The sum of the counts with these labels in a summary such as `1 failed, 3 passed`. */
export function sumCounts(summary: string, ...labels: string[]): number {
  const counts = [...summary.matchAll(/\b(\d{1,9}) ([a-z]+)/g)];
  return counts.reduce((sum, [, count, label = ""]) => sum + (labels.includes(label) ? Number(count) : 0), 0);
}

export function indentOf(line: string): number {
  return line.length - line.trimStart().length;
}

export function joinTestName(parts: (string | undefined)[]): string {
  return parts.filter(Boolean).join(" > ");
}

/** Tracks the suites that enclose a line, in output that nests by indentation. */
export class SuitePath {
  #suites: { indent: number; name: string }[] = [];

  /** The full name of a test at this indentation. */
  nameOf(indent: number, name: string): string {
    this.#suites = this.#suites.filter((suite) => suite.indent < indent);
    return joinTestName([...this.#suites.map((suite) => suite.name), name]);
  }

  enter(indent: number, name: string): void {
    this.#suites = [...this.#suites.filter((suite) => suite.indent < indent), { indent, name }].slice(-16);
  }
}
