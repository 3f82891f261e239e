import type { Warning } from "../../contract/public/results.js";
import { resumableSession } from "../lifecycle/rounds/create-runs.js";
import {
  LOCKFILE_CHANGED_WARNING,
  SETUP_SKIPPED_WARNING,
  UNSUPPORTED_PROJECT_CODE,
} from "../projects/project-warnings.js";
import type { Conversation, Invocation, Run } from "../store/records.js";

export type FollowUpBase = Pick<Invocation, "base" | "found" | "inheritsWork" | "warnings">;

/**
 * Where a follow-up starts, given where the branch is now. `undelivered` is a commit of the last invocation's
 * that never reached it.
 */
export function chooseFollowUpBase(
  conversation: Conversation,
  tipNow: string | undefined,
  undelivered?: string,
): FollowUpBase {
  const { branch, tip } = conversation;
  const found = tipNow === undefined ? undefined : { branch, commit: tipNow };
  if (tipNow !== undefined && tipNow !== tip) {
    const message = `${branch} was moved since the last result, so the work went on from its tip, ${tipNow.slice(0, 12)}.`;
    return { base: tipNow, found, inheritsWork: true, warnings: [{ code: "branch_moved", message }] };
  }
  const work = undelivered ?? tip;
  const deleted: Warning = {
    code: "branch_deleted",
    message: `${branch} had been deleted, so the work went on from its last commit and the branch is made again.`,
  };
  return {
    base: work ?? conversation.base,
    found,
    inheritsWork: work !== undefined,
    warnings: tip !== tipNow ? [deleted] : [],
  };
}

/** Warns of work or a prompt of the last invocation that a follow-up from `base` does not have. */
export function missingWorkWarnings(previous: Invocation, run: Run, base: string): Warning[] {
  const gaps: Warning[] = [];
  const carried = run.collected && (previous.delivered || (run.collected.commit ?? base) === base);
  if (previous.keptRun && !carried) {
    const message = `The last result's files never reached the branch, so the work went on without them; they are kept in ${previous.workspace ?? "data_dir"}.`;
    gaps.push({ code: "earlier_work_missing", message });
  }
  if (run.session.resume && run.usage.requests === 0 && resumableSession(run)) {
    const message =
      "The last follow-up never reached the model, so the agent may not know of it; repeat it if it still matters.";
    gaps.push({ code: "earlier_prompt_missing", message });
  }
  return gaps;
}

const EARLIER_FLAGS = "earlier_review_flags";

/** The earlier warnings that still apply to the branch. A follow-up's own flags cover only what it changes. */
export function inheritedWarnings(previous: Invocation, { collected }: Run): Warning[] {
  const lasting = [LOCKFILE_CHANGED_WARNING.code, SETUP_SKIPPED_WARNING.code, UNSUPPORTED_PROJECT_CODE, EARLIER_FLAGS];
  const standing = previous.warnings.filter(({ code }) => lasting.includes(code));
  const flags = collected?.flags.map(({ code }) => code).filter((code) => code !== "protected_restored") ?? [];
  const message = `Earlier work on this branch was flagged (${flags.join(", ")}); review the whole branch.`;
  const isNew = flags.length > 0 && !standing.some((warning) => warning.message === message);
  return isNew ? [...standing, { code: EARLIER_FLAGS, message }] : standing;
}
