import { isBatchId } from "../../contract/batch-id.js";
import type { TaskBranch } from "../../contract/public/upload-api.js";
import type { Git } from "../../helper/git/git-runner.js";
import { isAncestor } from "../../helper/git/plumbing-commands.js";
import { BRANCH_REF_PREFIX } from "../../helper/repository/choose-branch.js";
import { DELIVERY_REFLOG_MESSAGE, moveBranch } from "../../helper/repository/deliver-branch.js";
import { openUserRepository, WRITER_CONFIG } from "../../helper/repository/open-repository.js";
import type { Checkout } from "./open-checkout.js";

const HANDLE = "(?:[a-z]+-[a-z]+-[0-9a-f]{4}|batch-[0-9a-f]{12})";
/** Only an agent's branch has a suffix. `hotfix-login-2024-11` is the user's own. */
const TASK_NAME = new RegExp(`^(?:(?:refs/heads/)?agent[/-]|(?=${HANDLE}$))(${HANDLE})(-extra)?((?:-\\d+)*)$`);

/** Reads a handle or a batch id, or the name of one of its branches. */
export function parseHandleOrBranchName(
  name: string,
): { handle: string; isExtra: boolean; suffix: number } | undefined {
  const [, handle, extra, suffix = ""] = TASK_NAME.exec(name) ?? [];
  return handle ? { handle, isExtra: extra !== undefined, suffix: Number(suffix.split("-")[1] ?? 1) } : undefined;
}

/** Through the common dir, whose worktrees' rebases `readBranches` looks for. */
export function openGitForBranches({ common_dir }: Checkout): Git {
  return openUserRepository(common_dir, common_dir).with({ config: WRITER_CONFIG });
}

/**
 * A task's branches in this repository, or those of its extra work. Work moves on to a higher suffix when a branch is
 * in the way, so the first is the one with the latest.
 */
export async function listTaskBranches(checkout: Checkout, handle: string, isExtra = false): Promise<TaskBranch[]> {
  const patterns = ["agent/", "agent-"].map((prefix) => `${BRANCH_REF_PREFIX}${prefix}${handle}*`);
  const format = "--format=%(refname:strip=2) %(objectname) %(symref)";
  const tips = new Map<string, string>();
  for (const line of await openGitForBranches(checkout).lines(["for-each-ref", format, ...patterns])) {
    const [branch = "", commit = "", target] = line.split(" ");
    if (!target) tips.set(branch, commit);
  }
  return pickTaskBranches(tips, handle, isExtra);
}

/** The same, from branches that have been read already. */
export function pickTaskBranches(tips: Map<string, string>, handle: string, isExtra = false): TaskBranch[] {
  const found = [...tips].flatMap(([branch, commit]) => {
    const name = /^agent[/-]/.test(branch) ? parseHandleOrBranchName(branch) : undefined;
    const isOurs = name?.handle === handle && name.isExtra === isExtra && /^[0-9a-f]+$/.test(commit);
    return isOurs ? [{ branch, commit, suffix: name.suffix }] : [];
  });
  return found.sort((a, b) => b.suffix - a.suffix).map(({ branch, commit }) => ({ branch, commit }));
}

/** Newest first. It is empty if the branch has no reflog. */
async function readReflog(git: Git, branch: string): Promise<{ commit: string; isDelivery: boolean }[]> {
  // In rev-list, %gs is always empty.
  const args = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", BRANCH_REF_PREFIX + branch, "--"];
  const lines = (await git.tryRun(args)).stdout.toString().split("\n").filter(Boolean);
  return lines.map((line) => ({
    commit: line.split(" ")[0] ?? "",
    isDelivery: line.endsWith(DELIVERY_REFLOG_MESSAGE),
  }));
}

/** Each integration makes a batch's branch anew, so it is replaced as long as it is where agentbox left it. */
async function isRewritable(git: Git, handle: string, { branch }: TaskBranch): Promise<boolean> {
  return isBatchId(handle) && (await readReflog(git, branch))[0]?.isDelivery === true;
}

/**
 * The local branch that this work has already reached. With `evenIfRewritten`, it may since have been rebased or reset,
 * which is the user's own decision.
 */
export async function findDeliveredBranch(
  checkout: Checkout,
  { branch, commit }: TaskBranch,
  evenIfRewritten: boolean,
): Promise<string | undefined> {
  const { handle = "", isExtra } = parseHandleOrBranchName(branch) ?? {};
  const git = openGitForBranches(checkout);
  for (const local of await listTaskBranches(checkout, handle, isExtra)) {
    // A batch's new result may be an earlier one, or a part of the last.
    if (local.commit !== commit && (await isRewritable(git, handle, local))) continue;
    if (await isAncestor(git, commit, local.commit)) return local.branch;
    const reflog = evenIfRewritten ? await readReflog(git, local.branch) : [];
    if (reflog.some((entry) => entry.commit === commit)) return local.branch;
  }
  return undefined;
}

/**
 * Puts a commit on its branch, or on the next free name. A task's branch moves only forwards, and only from where agentbox
 * left it or where the work began (`base`).
 */
export async function createOrMoveTaskBranch(
  checkout: Checkout,
  work: TaskBranch,
  base: string | undefined,
): Promise<string> {
  const { handle = "", isExtra } = parseHandleOrBranchName(work.branch) ?? {};
  const git = openGitForBranches(checkout);
  const [latest] = isExtra ? [] : await listTaskBranches(checkout, handle);
  const mayMove =
    latest !== undefined &&
    (latest.commit === base || (await readReflog(git, latest.branch))[0]?.isDelivery === true) &&
    (await isAncestor(git, latest.commit, work.commit));
  const expected = latest && (mayMove || (await isRewritable(git, handle, latest))) ? latest.commit : undefined;
  return moveBranch(git, git, { handle, branch: latest?.branch ?? work.branch, commit: work.commit, expected });
}
