import type { DiffStats } from "../../contract/public/results.js";
import type { FlagCode } from "../../contract/public/review-flags.js";
import { lastCollectedRun } from "../store/attempt-rounds.js";
import { baseCommitToCheck, findLatestAcceptedBase, isUnacceptedMerge } from "../store/new-base-follow-ups.js";
import type { Invocation, Run } from "../store/records.js";
import type { Store } from "../store/store.js";
import { type ResultDeps, resultWithoutUntrusted } from "./result-without-untrusted.js";
import { loadTaskRuns } from "./task-runs.js";

/** A prompt of a task, and the run whose commit is that prompt's work. */
export interface PromptAndRun {
  invocation: Invocation;
  run: Run;
}

/** A task's prompts up to this one, oldest first. An earlier follow-up on a new base that did not pass is left out. */
export function listPromptsUpTo(store: Store, last: Invocation): PromptAndRun[] {
  const all = store.invocationsOf(last.handle);
  return all
    .slice(0, all.findIndex(({ id }) => id === last.id) + 1)
    .filter((invocation) => invocation.id === last.id || !isUnacceptedMerge(invocation))
    .map((invocation) => ({ invocation, run: lastCollectedRun(loadTaskRuns(store, invocation).attempt) }));
}

/** A follow-up that was cancelled or failed before its agent ran leaves the branch as the prompt before it did. */
export function findLatestPromptWithWork(prompts: PromptAndRun[]): PromptAndRun {
  return (
    prompts.findLast(({ invocation, run }) => run.collected && !isUnacceptedMerge(invocation)) ??
    (prompts.at(-1) as PromptAndRun)
  );
}

/** False for a follow-up that an older release collected, which knows only its own changes. */
export function hasWholeBranchChanges({ invocation, run }: PromptAndRun, firstBase: string): boolean {
  return invocation.base === firstBase || run.collected?.branch_changes !== undefined;
}

/** Undoing these does not take them out of the branch's history, or make the attempt harmless. */
const LASTING_FLAGS: FlagCode[] = ["possible_secret", "protected_restored"];

interface BranchFigures {
  changes: DiffStats | undefined;
  flags: FlagCode[];
  /** Whether the task's first base passes the latest checks, if that is known. */
  basePassed: boolean | undefined;
}

/** The figures of a task's whole branch, against the commit that the task first began on, or its latest new base. */
export function computeWholeBranchFigures(sources: ResultDeps, last: Invocation): BranchFigures {
  const prompts = listPromptsUpTo(sources.store, last);
  const firstBase =
    findLatestAcceptedBase(prompts.map(({ invocation }) => invocation)) ?? (prompts[0] as PromptAndRun).invocation.base;
  const latest = findLatestPromptWithWork(prompts);
  const isWhole = hasWholeBranchChanges(latest, firstBase);
  const flagsOf = ({ invocation }: PromptAndRun): FlagCode[] =>
    resultWithoutUntrusted(sources, invocation).review_flags?.map(({ code }) => code) ?? [];
  const current = flagsOf(latest);
  // Tests are always compared with the first base's.
  const latestTests = resultWithoutUntrusted(sources, latest.invocation).checks?.tests;
  const earlier = prompts.slice(0, prompts.indexOf(latest)).flatMap((prompt) => {
    // What was found in an earlier diff is superseded by the latest one. What a check found is not.
    const fromDiff = isWhole ? (prompt.run.collected?.flags.map(({ code }) => code) ?? []) : [];
    return flagsOf(prompt).filter(
      (code) =>
        code !== "merge_conflict" &&
        !(code === "tests_missing" && latestTests?.missing === 0) &&
        (LASTING_FLAGS.includes(code) || current.includes(code) || !fromDiff.includes(code)),
    );
  });
  const checkedFirstBase = prompts.findLast(
    ({ invocation }) =>
      baseCommitToCheck(invocation) === firstBase &&
      invocation.strategy?.checks === last.strategy?.checks &&
      invocation.basePassed !== undefined,
  );
  const { collected } = latest.run;
  return {
    changes: isWhole ? (collected?.branch_changes ?? collected?.changes) : undefined,
    flags: [...new Set([...earlier, ...current])],
    basePassed: checkedFirstBase?.invocation.basePassed,
  };
}
