import { ChecksNotRunError, CheckVerdictCache, type PassedCheck, type RunCheckFunction } from "./check-verdicts.js";
import { findCulprit } from "./find-culprit.js";

/** Work that waits to be merged. */
export interface QueueEntry {
  id: string;
  /** The entries that it builds on. They come before it. */
  needs: string[];
  /** The checks that must pass wherever it is included. */
  checks: string[];
  /** Whether its checks failed before its work, so that making them pass is its job. */
  fixesBase: boolean;
}

export type MergeOutcome =
  | { status: "applied"; commit: string }
  | { status: "empty" }
  | { status: "conflict"; files: number }
  /** It needs an entry that conflicts. */
  | { status: "skipped" };

/** Why an entry goes back to its agent. `commit` is the merge that failed. */
export type MergeProblem =
  { reason: "conflict"; files: number } | { reason: "checks_failed"; check: string; commit: string };

export type ExclusionReason =
  | MergeProblem
  | { reason: "dependency_left_out"; needs: string }
  | { reason: "base_failing"; check: string }
  | { reason: "checks_not_run" }
  | { reason: "no_changes" };

/** All that the queue does outside itself. Given the same answers it asks the same questions, so it can be replayed. */
export interface QueueSteps {
  /** Applies the entries' present work to the base, in order. The same work gives the same commits. */
  merge(entries: QueueEntry[]): Promise<MergeOutcome[]>;
  check: RunCheckFunction;
  /** Asks the entry's agent to redo its work on this commit. True if its work is now different. */
  repair(id: string, onto: string, problem: MergeProblem): Promise<boolean>;
}

export interface MergedEntry {
  entry: QueueEntry;
  commit: string;
}

export interface QueueOutcome {
  /** In the order of their commits. All of `checks` passed on the last one. */
  included: MergedEntry[];
  checks: PassedCheck[];
  leftOut: Map<string, ExclusionReason>;
}

/** How many entries are tried alone when the base fails. Without a limit, a broken base would cost a check for each. */
export const MAX_BASE_FIX_CANDIDATES = 8;

const distinctChecks = (merged: MergedEntry[]): string[] => [...new Set(merged.flatMap(({ entry }) => entry.checks))];

class MergeQueue {
  readonly #base: string;
  readonly #steps: QueueSteps;
  readonly #verdicts: CheckVerdictCache;
  readonly #leftOut = new Map<string, ExclusionReason>();
  /** By check, the entries that were tried alone as a fix for the base. */
  readonly #triedAsFix = new Map<string, Set<string>>();
  /** By id, the problem for which an entry was left out, and the work that it was merged onto. */
  readonly #rejections = new Map<string, { problem: MergeProblem; onto: string }>();
  /** An entry gets one second chance, so the queue ends. */
  readonly #readmitted = new Set<string>();
  #order: QueueEntry[];
  #lastPassing: MergedEntry[] = [];

  constructor(base: string, entries: QueueEntry[], steps: QueueSteps) {
    this.#base = base;
    this.#order = entries;
    this.#steps = steps;
    this.#verdicts = new CheckVerdictCache((...attempt) => steps.check(...attempt));
  }

  async run(): Promise<QueueOutcome> {
    try {
      while (!(await this.#advance()));
    } catch (error) {
      if (!(error instanceof ChecksNotRunError)) throw error;
      const included = new Set(this.#lastPassing.map(({ entry }) => entry.id));
      for (const { id } of this.#remaining()) this.#leftOut.set(id, { reason: "checks_not_run" });
      for (const id of included) this.#leftOut.delete(id);
    }
    const included = this.#lastPassing;
    const checks = distinctChecks(included).map((check) => this.#verdicts.describe(check));
    return { included, checks, leftOut: this.#leftOut };
  }

  /** Merges and checks what remains, and deals with one problem. True if there was none. */
  async #advance(): Promise<boolean> {
    const entries = this.#remaining();
    const outcomes = entries.length > 0 ? await this.#steps.merge(entries) : [];
    const results = entries.map((entry, index) => ({ entry, ...(outcomes[index] as MergeOutcome) }));
    const merged = results.filter((result) => result.status === "applied");
    const tip = this.#tipOf(merged);
    const failed = await this.#verdicts.findFailing(tip, distinctChecks(merged));
    if (failed !== undefined) {
      await this.#resolveFailure(merged, failed);
      return false;
    }
    this.#lastPassing = merged;
    if (await this.#readmit(merged)) return false;
    // Conflicts wait until the rest passes, so that no agent is given a broken base or work that is then left out.
    for (const result of results) {
      if (result.status !== "conflict") continue;
      const problem = { reason: "conflict", files: result.files } as const;
      if (!(await this.#repairOrLeaveOut(result.entry.id, tip, problem))) continue;
      this.#moveToEnd(result.entry.id);
      return false;
    }
    for (const { entry, status } of results)
      if (status === "empty") this.#leftOut.set(entry.id, { reason: "no_changes" });
    return true;
  }

  async #resolveFailure(merged: MergedEntry[], check: string): Promise<void> {
    const found = await findCulprit(this.#verdicts, this.#base, merged, check);
    if (found === "flaky") return;
    if (found === "base") return this.#resolveFailingBase(merged, check);
    const { entry, commit } = merged[found] as MergedEntry;
    const problem = { reason: "checks_failed", check, commit } as const;
    const onto = this.#tipOf(merged.slice(0, found));
    await this.#repairOrLeaveOut(entry.id, onto, problem);
  }

  /** True if it was repaired. */
  async #repairOrLeaveOut(id: string, onto: string, problem: MergeProblem): Promise<boolean> {
    if (await this.#steps.repair(id, onto, problem)) return true;
    if (!this.#readmitted.has(id)) this.#rejections.set(id, { problem, onto });
    this.#leaveOut(id, problem);
    return false;
  }

  /**
   * Takes back the entries that may be innocent: the work that one clashed with has been changed or left out since, or
   * its check has turned out to be flaky and passes after all. True if there was any.
   */
  async #readmit(passing: MergedEntry[]): Promise<boolean> {
    const line = new Set([this.#base, ...passing.map(({ commit }) => commit)]);
    const before = this.#readmitted.size;
    for (const [id, { problem, onto }] of this.#rejections) {
      const stands =
        line.has(onto) &&
        (problem.reason === "conflict" || !(await this.#verdicts.passesWithRetry(problem.commit, problem.check)));
      if (stands) continue;
      this.#rejections.delete(id);
      this.#readmitted.add(id);
      this.#leftOut.delete(id);
      this.#moveToEnd(id);
    }
    this.#updateDependents();
    return this.#readmitted.size > before;
  }

  /** Puts an entry that makes the check pass first. If there is none, nothing that has this check can pass. */
  async #resolveFailingBase(merged: MergedEntry[], check: string): Promise<void> {
    const tried = this.#triedAsFix.get(check) ?? new Set();
    this.#triedAsFix.set(check, tried);
    const entries = merged.map(({ entry }) => entry);
    for (const { id } of entries.toSorted((a, b) => Number(b.fixesBase) - Number(a.fixesBase))) {
      if (tried.has(id) || tried.size === MAX_BASE_FIX_CANDIDATES) continue;
      tried.add(id);
      const ids = this.#withNeeds(id);
      const alone = this.#order.filter((entry) => ids.has(entry.id));
      const last = (await this.#steps.merge(alone)).at(-1);
      if (last?.status !== "applied" || !(await this.#verdicts.passesWithRetry(last.commit, check))) continue;
      this.#order = [...alone, ...this.#order.filter((entry) => !ids.has(entry.id))];
      return;
    }
    const owners = entries.filter(({ checks }) => checks.includes(check));
    for (const { id } of owners.toReversed()) this.#leaveOut(id, { reason: "base_failing", check });
  }

  #leaveOut(id: string, why: ExclusionReason): void {
    this.#leftOut.set(id, why);
    this.#updateDependents();
  }

  /** Leaves out exactly those entries that need one which is left out. */
  #updateDependents(): void {
    for (const { id, needs } of this.#order) {
      if (this.#leftOut.has(id) && this.#leftOut.get(id)?.reason !== "dependency_left_out") continue;
      const need = needs.find((each) => this.#leftOut.has(each));
      if (need === undefined) this.#leftOut.delete(id);
      else this.#leftOut.set(id, { reason: "dependency_left_out", needs: need });
    }
  }

  /** There it cannot displace work that passes. */
  #moveToEnd(first: string): void {
    const moved = this.#withDependents(first);
    this.#order = this.#order.toSorted((a, b) => Number(moved.has(a.id)) - Number(moved.has(b.id)));
  }

  #remaining(): QueueEntry[] {
    return this.#order.filter(({ id }) => !this.#leftOut.has(id));
  }

  #tipOf(merged: MergedEntry[]): string {
    return merged.at(-1)?.commit ?? this.#base;
  }

  #withDependents(first: string): Set<string> {
    const ids = new Set([first]);
    for (const { id, needs } of this.#order) if (needs.some((need) => ids.has(need))) ids.add(id);
    return ids;
  }

  #withNeeds(last: string): Set<string> {
    const ids = new Set([last]);
    for (const { id, needs } of this.#order.toReversed()) if (ids.has(id)) for (const need of needs) ids.add(need);
    return ids;
  }
}

/** Finds the entries that pass together on the base: merges them all, checks once, and bisects on a failure. */
export function runMergeQueue(base: string, entries: QueueEntry[], steps: QueueSteps): Promise<QueueOutcome> {
  return new MergeQueue(base, entries, steps).run();
}
