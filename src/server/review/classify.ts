import { splitCauseAndAdvice } from "../../contract/next-step-advice.js";
import type { ListedBranch } from "../../contract/public/branches.js";
import type { ReviewItem } from "../../contract/public/dashboard-api.js";
import type { Result, Warning } from "../../contract/public/results.js";
import { FLAG_MESSAGES } from "../../contract/public/review-flags.js";
import { formatTruncatedList, pluralize } from "../../util/format-count.js";

/** What is known of one task, or of one integrated branch. */
export interface ReviewFacts extends Pick<Result, "state" | "error" | "read_only" | "checks" | "publish"> {
  branch: ListedBranch | undefined;
  source: ReviewItem["source"];
  cleanedUp: boolean;
  /** Whether its work never reached a branch. */
  undelivered?: boolean;
  /** Whether its latest prompt is a follow-up that failed, and left the branch as it was. */
  isFollowUpLost?: boolean;
  stale?: boolean;
  /** For an integration, how many of its tasks have changed since. */
  outdated?: number;
  extraBranches?: number;
  /** For an integration, how many tasks it lacks. */
  leftOut?: number;
  includedIn?: string | undefined;
  /** The titles of the other work that it conflicts with. Undefined if it was not compared. */
  conflictsWith: string[] | undefined;
}

const MAX_NAMED = 3;

function listReasons(reasons: Record<string, string | false | undefined | 0>): Warning[] {
  return Object.entries(reasons).flatMap(([code, message]) => (message ? { code, message } : []));
}

/** Why the latest prompt did not complete. */
function describeEnd({ state, error, branch }: ReviewFacts): string | undefined {
  const subject =
    branch?.verdict === "passed" ? "The branch passes its checks, but the latest prompt did not end well. " : "";
  if (state === "cancelled") return `${subject}It was cancelled.`;
  return state === "failed" && error ? `${subject}${splitCauseAndAdvice(error).cause.replace(/\.?$/, ".")}` : undefined;
}

function findDoubts(facts: ReviewFacts, branch: ListedBranch): Warning[] {
  const { conflictsWith, checks, publish, leftOut, outdated, extraBranches } = facts;
  const isUnknown = branch.conflicts === undefined && facts.source !== "upload";
  const others = formatTruncatedList(conflictsWith?.map((title) => JSON.stringify(title)) ?? [], MAX_NAMED);
  return listReasons({
    conflicts_with_head: branch.conflicts && "It conflicts with HEAD.",
    conflicts_with_others: others && `It conflicts with ${others}.`,
    not_compared: (isUnknown || !conflictsWith) && "It is not known whether it conflicts with HEAD or other work.",
    unverified: branch.verdict === "unverified" && "No check has run on its commit.",
    moved: branch.moved && "The branch has moved since it was delivered.",
    base_failures: checks?.base_failures_allowed && "Tests fail that also fail on its base.",
    stale: facts.stale && "A task that it was built on has changed since.",
    unmerged_base:
      branch.unmerged_base &&
      "It is built on unmerged work. A merge brings that in too, though its size and flags leave that out.",
    no_changes: branch.changes?.files === 0 && "In the end it changes no file.",
    outdated: outdated && `It lacks the latest work of ${pluralize(outdated, "task")}.`,
    left_out: leftOut && `${leftOut} of the batch's tasks ${leftOut === 1 ? "was" : "were"} left out.`,
    extra_work: extraBranches && "The agent left more work on another branch, with no checks.",
    not_published: (publish?.status === "held" || publish?.status === "failed") && publish.message,
    ...Object.fromEntries(branch.review_flags?.map((code) => [code, FLAG_MESSAGES[code]]) ?? []),
  });
}

/** Only what passed its checks as it is now, and raises no doubt, is ready. */
export function classifyWork(facts: ReviewFacts): Pick<ReviewItem, "group" | "reasons"> {
  const { branch, state } = facts;
  if (state === "running") return { group: "running", reasons: [] };
  const ended = listReasons({ not_completed: describeEnd(facts) });
  if (facts.undelivered && !facts.cleanedUp) return { group: "failed", reasons: ended };
  const isElsewhere = branch?.merged || facts.includedIn;
  if (isElsewhere && facts.isFollowUpLost && !facts.cleanedUp) return { group: "look", reasons: ended };
  if (branch?.merged) return { group: "merged", reasons: [] };
  if (facts.cleanedUp || branch?.gone) return { group: "closed", reasons: [] };
  if (!branch) {
    if (state !== "completed") return { group: "failed", reasons: ended };
    const message = facts.read_only ? "It has an answer to read." : "It finished, and changed no file.";
    const extra = facts.extraBranches && "The agent left its work on another branch, with no checks.";
    return { group: "look", reasons: listReasons(extra ? { extra_work: extra } : { no_branch: message }) };
  }
  if (branch.verdict === "failed" || branch.verdict === "incomplete") {
    const byLaterCheck = branch.verdict === "failed" && (branch.check !== undefined || ended.length === 0);
    return {
      group: "failed",
      reasons: byLaterCheck ? listReasons({ checks_failed: "Its commit fails its latest check." }) : ended,
    };
  }
  if (facts.includedIn) return { group: "included", reasons: [] };
  const reasons = [...ended, ...findDoubts(facts, branch)];
  return { group: reasons.length > 0 ? "look" : "ready", reasons };
}
