import { join } from "node:path";
import { readdirIfPresent, readSmallGitFile } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import type { StepRequest } from "../step-types.js";

export const BRANCH_REF_PREFIX = "refs/heads/";

interface LocalBranches {
  /** By short name. A symbolic ref's tip is the name that it points to, which equals no commit. */
  tips: Map<string, string>;
  /** Checked out, or being rebased or bisected, in any worktree. */
  inUse: Set<string>;
}

/** While these run, HEAD is detached and only a file names the branch. */
function branchesMidOperation(commonDir: string): string[] {
  const linked = readdirIfPresent(join(commonDir, "worktrees")).map((name) => join(commonDir, "worktrees", name));
  return [commonDir, ...linked].flatMap((gitDir) =>
    ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].flatMap(
      (file) => readSmallGitFile(join(gitDir, file)) ?? [],
    ),
  );
}

export async function readBranches(repo: Git): Promise<LocalBranches> {
  const [refs, worktrees] = await Promise.all([
    repo.lines(["for-each-ref", "--format=%(refname:strip=2) %(objectname) %(symref)", BRANCH_REF_PREFIX]),
    repo.records(["worktree", "list", "--porcelain", "-z"]),
  ]);
  const tips = new Map<string, string>();
  for (const [name = "", id = "", target] of refs.map((line) => line.split(" "))) tips.set(name, target || id);
  const checkedOut = worktrees.filter((line) => line.startsWith("branch ")).map((line) => line.slice("branch ".length));
  const inUse = [...checkedOut, ...branchesMidOperation(repo.options.gitDir)].map((ref) =>
    ref.replace(BRANCH_REF_PREFIX, ""),
  );
  return { tips, inUse: new Set(inUse) };
}

export type DeliveryTarget = Pick<StepRequest<"deliver">, "handle" | "branch" | "commit" | "expected">;

/** Chooses the requested branch if nobody has moved it or checked it out, and otherwise the next free name. */
export function chooseDeliveryBranch(
  { tips, inUse }: LocalBranches,
  { handle, branch, commit, expected }: DeliveryTarget,
  unusable: Set<string>,
): string {
  const prefix = tips.has("agent") ? "agent-" : branch.slice(0, "agent/".length);
  const name = branch.slice("agent/".length);
  const stem = prefix + (name.replace(/-\d+$/, "") === handle ? handle : name);
  const isOurs = (other: string): boolean => other === stem || other.replace(/-\d+$/, "") === stem;
  if (tips.get(branch) === commit) return branch;
  const delivered = [...tips].find(([other, tip]) => tip === commit && isOurs(other));
  if (delivered) return delivered[0];

  const isAvailable = (candidate: string, tip?: string): boolean =>
    !inUse.has(candidate) &&
    !unusable.has(candidate) &&
    [undefined, tip].includes(tips.get(candidate)) &&
    ![...tips.keys()].some((other) => other.startsWith(`${candidate}/`));
  if (isAvailable(prefix + name, prefix + name === branch ? expected : undefined)) return prefix + name;
  let suffix = 2;
  while (!isAvailable(`${stem}-${suffix}`)) suffix++;
  return `${stem}-${suffix}`;
}
