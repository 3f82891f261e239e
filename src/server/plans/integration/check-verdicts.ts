export type CheckOutcome = "passed" | "failed" | "not_run";

/** Runs a check on a commit. `attempt` counts the earlier runs of that check on that commit. */
export type RunCheckFunction = (commit: string, check: string, attempt: number) => Promise<CheckOutcome>;

/** A check that passed. It is flaky if it has both failed and passed on any one commit. */
export interface PassedCheck {
  check: string;
  isFlaky: boolean;
}

/** Ends the search, since a check that gave no verdict says nothing about any task. */
export class ChecksNotRunError extends Error {}

/** A failure counts against a task only once it has been seen this often on one commit. */
const FAILURES_TO_CONFIRM = 2;
/** The same, for a check that has both failed and passed on some commit. */
const FLAKY_FAILURES_TO_CONFIRM = 6;

/** What is known about each check on each commit. A check is run only if that does not answer the question. */
export class CheckVerdictCache {
  readonly #run: RunCheckFunction;
  readonly #known = new Map<string, { failures: number; passed: boolean }>();
  readonly #flaky = new Set<string>();

  constructor(run: RunCheckFunction) {
    this.#run = run;
  }

  /** Undefined if it has not run there. */
  peek(commit: string, check: string): boolean | undefined {
    return this.#known.get(`${commit} ${check}`)?.passed;
  }

  /** One failure is enough for a no. */
  passes(commit: string, check: string): Promise<boolean> {
    return this.#passesWithin(commit, check, 1);
  }

  /** A no has been confirmed. */
  passesWithRetry(commit: string, check: string): Promise<boolean> {
    return this.#passesWithin(commit, check, this.#flaky.has(check) ? FLAKY_FAILURES_TO_CONFIRM : FAILURES_TO_CONFIRM);
  }

  /** Runs the checks side by side, and returns the first in the list that fails. */
  async findFailing(commit: string, checks: string[]): Promise<string | undefined> {
    // All of them end before an error is thrown, so that none is left running.
    const settled = await Promise.allSettled(checks.map((check) => this.passes(commit, check)));
    for (const result of settled) if (result.status === "rejected") throw result.reason;
    return checks.find((check) => !this.peek(commit, check));
  }

  describe(check: string): PassedCheck {
    return { check, isFlaky: this.#flaky.has(check) };
  }

  async #passesWithin(commit: string, check: string, attempts: number): Promise<boolean> {
    const key = `${commit} ${check}`;
    let { failures, passed } = this.#known.get(key) ?? { failures: 0, passed: false };
    while (!passed && failures < attempts) {
      const outcome = await this.#run(commit, check, failures);
      if (outcome === "not_run") throw new ChecksNotRunError();
      passed = outcome === "passed";
      if (!passed) failures++;
      else if (failures > 0) this.#flaky.add(check);
      this.#known.set(key, { failures, passed });
    }
    return passed;
  }
}
