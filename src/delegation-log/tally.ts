import type { Figures } from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";
import { NO_USAGE, type Usage } from "../contract/public/token-usage.js";
import type { FinalState, TaskLine } from "./line.js";
import { Spread } from "./spread.js";

/** How some runs fared whose work was not the task's result: as well as the best that ended its attempt. */
function endingOfOthers({ state, runs }: TaskLine, own: RunSummary[]): FinalState {
  const wasOvertaken = (run: RunSummary): boolean =>
    runs.some(({ attempt, round }) => attempt === run.attempt && round > run.round);
  const endings = own.map((run): FinalState => {
    if (run.kind || wasOvertaken(run)) return "failed";
    return run.cancelled || (state === "cancelled" && !run.checks_passed) ? "cancelled" : "completed";
  });
  return (["completed", "failed"] as const).find((ending) => endings.includes(ending)) ?? "cancelled";
}

const ratio = (part: number, whole: number): number | undefined => (whole > 0 ? part / whole : undefined);

/** The sums of one group. */
export class Tally {
  readonly #endings = { completed: 0, failed: 0, cancelled: 0 };
  readonly #usage: Usage = { ...NO_USAGE };
  readonly #waits = new Spread();
  readonly #runTimes = new Spread();
  /** In the gateway's billionths of a dollar, which add up exactly. */
  #nanoUsd: number | undefined;
  #runs = 0;
  #passingBranches = 0;

  /** `own` are the task's runs that belong to this group. */
  add(task: TaskLine, own: RunSummary[]): void {
    this.#runs += own.length;
    for (const { usage } of own) this.#spend(usage);
    const isAll = own.length === task.runs.length;
    const chosen = isAll ? undefined : own.find((run) => run.chosen);
    if (!isAll && !chosen) {
      this.#endings[endingOfOthers(task, own)]++;
      return;
    }
    this.#endings[task.state]++;
    if (task.state === "completed" && task.commit !== undefined && task.commit !== task.base) this.#passingBranches++;
    // The line's times are those of the chosen attempt, and cannot be split among its runs.
    if (chosen && task.runs.some((run) => run.attempt === chosen.attempt && !own.includes(run))) return;
    this.#waits.add(task.timings.wait_seconds);
    if (task.timings.run_seconds > 0) this.#runTimes.add(task.timings.run_seconds);
  }

  figures(): Figures {
    const { completed, failed, cancelled } = this.#endings;
    const { input_tokens, cache_read_tokens, cache_write_tokens } = this.#usage;
    const costUsd = this.#nanoUsd === undefined ? undefined : this.#nanoUsd / 1e9;
    return {
      tasks: completed + failed + cancelled,
      runs: this.#runs,
      ...this.#endings,
      pass_rate: ratio(completed, completed + failed),
      passing_branches: this.#passingBranches,
      usage: { ...this.#usage, cost_usd: costUsd },
      cache_hit_rate: ratio(cache_read_tokens, input_tokens + cache_read_tokens + cache_write_tokens),
      cost_per_passing_branch_usd: costUsd === undefined ? undefined : ratio(costUsd, this.#passingBranches),
      wait_seconds: this.#waits.summary(),
      run_seconds: this.#runTimes.summary(),
    };
  }

  #spend(usage: Usage): void {
    const sum = this.#usage;
    sum.requests += usage.requests;
    sum.input_tokens += usage.input_tokens;
    sum.cache_read_tokens += usage.cache_read_tokens;
    sum.cache_write_tokens += usage.cache_write_tokens;
    sum.output_tokens += usage.output_tokens;
    sum.total_tokens += usage.total_tokens;
    sum.estimated ||= usage.estimated === true;
    if (usage.cost_usd !== undefined) this.#nanoUsd = (this.#nanoUsd ?? 0) + Math.round(usage.cost_usd * 1e9);
  }
}
