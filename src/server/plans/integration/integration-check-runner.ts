import { sha256OfJson } from "../../../util/digest.js";
import { checkCacheKey } from "../../lifecycle/rounds/base-check-cache.js";
import { deriveCheckJob } from "../../lifecycle/rounds/create-runs.js";
import { loadTestResults } from "../../lifecycle/rounds/flaky-tests.js";
import { didCheckPass } from "../../results/result-without-untrusted.js";
import type { IntegrationCheckSettings, IntegrationPlan } from "../../store/integration-records.js";
import type { BaseCheckResult, CheckJob, Invocation, Run, TestResults, TestSummary } from "../../store/records.js";
import { startIdempotentCheck } from "../../tasks/start-idempotent-check.js";
import { waitForTaskEnd } from "../../tasks/wait.js";
import { whyBaseFailuresAreNotAllowed } from "../../test-results/base-failures-rule.js";
import { summariseTests } from "../../test-results/compare-results.js";
import type { BatchContext } from "../batch-context.js";
import type { CheckOutcome } from "./check-verdicts.js";

/** How often one pass starts a check that gives no verdict. */
const MAX_STARTS = 2;

/** A check that ran to a verdict. */
export interface JudgedCheck {
  handle: string;
  run: Run;
  passed: boolean;
  /** Whether it passed only because of `allowBaseFailures`. */
  allowed: boolean;
  tests: TestSummary | undefined;
}

/** A check that fails for want of its dependencies, without having run a test, says nothing about the work. */
function hasVerdict(run: Run): boolean {
  const passed = didCheckPass(run);
  return passed === true || (passed === false && (!run.environment?.failure || Boolean(run.tests?.counts.passed)));
}

/** Runs an integration's checks as ordinary ones. Each has an idempotency key, so a repeat finds it and runs nothing. */
export class IntegrationCheckRunner {
  readonly #batch: BatchContext;
  readonly #plan: IntegrationPlan;
  readonly #judged = new Map<string, JudgedCheck>();
  /** Why the first check that gave no verdict gave none. */
  notRun: { message: string; check?: string | undefined } | undefined;

  constructor(batch: BatchContext, plan: IntegrationPlan) {
    this.#batch = batch;
    this.#plan = plan;
  }

  /** The last attempt at this check on this commit. */
  find(commit: string, check: string): JudgedCheck | undefined {
    return this.#judged.get(`${commit} ${check}`);
  }

  basePassed(check: string): boolean | undefined {
    const ofBase = this.find(this.#plan.target.base, check);
    return ofBase ? !ofBase.run.failure : this.#cachedBaseCheck(check)?.passed;
  }

  async run(commit: string, check: string, attempt: number): Promise<CheckOutcome> {
    const { base } = this.#plan.target;
    if (commit === base && this.#cachedBaseCheck(check)?.passed) return "passed";
    const ended = await this.#runToVerdict(commit, check, attempt);
    if (!ended) return "not_run";
    const { handle, run } = ended;
    const results = this.#resultsOf(run);
    const mayBeAllowed = this.#specOf(check).allowBaseFailures && run.failure?.kind === "checks_failed" && results;
    let baseResults = this.#cachedBaseCheck(check)?.tests;
    if (mayBeAllowed && !baseResults) {
      const ofBase = await this.#runToVerdict(base, check, 0);
      if (!ofBase) return "not_run";
      baseResults = this.#resultsOf(ofBase.run);
    }
    const allowed = Boolean(mayBeAllowed) && whyBaseFailuresAreNotAllowed(results, baseResults) === undefined;
    const passed = !run.failure || allowed;
    const tests = summariseTests(results, baseResults);
    this.#judged.set(`${commit} ${check}`, { handle, run, passed, allowed, tests });
    return passed ? "passed" : "failed";
  }

  #specOf(check: string): IntegrationCheckSettings {
    return this.#plan.checks[check] as IntegrationCheckSettings;
  }

  #jobOf(check: string): CheckJob {
    const spec = this.#specOf(check);
    const { project } = this.#plan.target;
    return deriveCheckJob({ ...spec, project }, spec, this.#batch.call.config.limits.check_timeout);
  }

  #cacheKey(commit: string, check: string): string {
    const { repository } = this.#plan.target;
    return checkCacheKey({ user: this.#batch.call.user, repository }, this.#jobOf(check), commit);
  }

  /** What the tasks found out about the base. */
  #cachedBaseCheck(check: string): BaseCheckResult | undefined {
    return this.#batch.admission.store.baseChecks.find(this.#cacheKey(this.#plan.target.base, check));
  }

  #resultsOf(run: Run): TestResults | undefined {
    return run.tests && loadTestResults(this.#batch.admission, run.id);
  }

  /** A verdict counts in later passes too. A start that gave none counts only against its own pass. */
  async #runToVerdict(
    commit: string,
    check: string,
    attempt: number,
  ): Promise<{ handle: string; run: Run } | undefined> {
    const { id, admission, sources, call, interrupt, shutdown } = this.#batch;
    const { store } = admission;
    const { startedAt } = store.batches.get(id);
    const stem = `integration:${sha256OfJson(id, this.#cacheKey(commit, check), attempt)}`;
    for (let number = 0, starts = 0; ; number++) {
      shutdown.throwIfAborted();
      const key = `${stem}:${number}`;
      const earlier = store.findByIdempotencyKey(call.user, key);
      if (!earlier && interrupt.aborted) {
        this.notRun ??= { message: "The batch was cancelled before its checks ended; run it again with retry_failed." };
        return undefined;
      }
      const started = earlier ?? this.#start(commit, check, key);
      const { handle, state, failure, createdAt } = await waitForTaskEnd(sources, call, started.id);
      const run = store.runsOf(started.id)[0] as Run;
      if (hasVerdict(run)) return { handle, run };
      if (createdAt < startedAt || interrupt.aborted || (state !== "cancelled" && ++starts < MAX_STARTS)) continue;
      const cause = state === "cancelled" ? state : run.environment?.failure ? "setup_failed" : failure?.kind;
      const message = `A check of the merged work gave no verdict (${cause}), which is no task's fault; integrate again.`;
      this.notRun ??= { message, check: handle };
      return undefined;
    }
  }

  #start(commit: string, check: string, key: string): Invocation {
    const { admission, call } = this.#batch;
    const { project: _, ...target } = this.#plan.target;
    return startIdempotentCheck(admission, call, { ...target, base: commit }, this.#jobOf(check), key);
  }
}
