import { refusal } from "../errors.js";
import type { Git } from "../git/git.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { locate } from "./locate.js";
import { surveyManifests } from "./manifests.js";
import { gitIn } from "./open.js";
import { readFiles } from "./read-files.js";
import { listRefs } from "./refs.js";
import { uncommittedWarnings } from "./uncommitted.js";

async function objectNamed(git: Git, revision: string): Promise<string | undefined> {
  const { ok, stdout } = await git.attempt(["rev-parse", "-q", "--verify", "--end-of-options", revision]);
  const id = stdout.toString().trim();
  return ok && /^[0-9a-f]+$/.test(id) ? id : undefined;
}

/** In two steps, because a suffix would become part of a revision such as `:/text`. */
export async function commitNamed(git: Git, revision: string): Promise<string | undefined> {
  const id = revision === "HEAD" ? revision : await objectNamed(git, revision);
  return id && objectNamed(git, `${id}^{commit}`);
}

async function whyNoCommit(git: Git, path: string, ref: string | undefined): Promise<string> {
  const repository = `The repository at ${JSON.stringify(path)}`;
  if (!(await git.attempt(["rev-parse", "--git-dir"])).ok) {
    return `${repository} cannot be read: its config is damaged or needs a newer git; check it with git status.`;
  }
  if (ref === undefined) return `${repository} has no commit yet; commit something first.`;
  return `${repository} has no commit named ${JSON.stringify(ref)}; check the branch, tag or id.`;
}

export async function resolveRepo(
  { roots, path, ref, branch, files }: StepRequest<"resolve">,
  tmp: string,
): Promise<StepResult<"resolve">> {
  const location = locate(roots, path);
  const git = gitIn(location.git_dir, tmp);
  const [commit, ownHead, headBranch, agentBranch, branchTip] = await Promise.all([
    commitNamed(git, ref ?? "HEAD"),
    ref && commitNamed(git, "HEAD"),
    git.attempt(["symbolic-ref", "-q", "HEAD"]),
    git.attempt(["show-ref", "--verify", "-q", "refs/heads/agent"]),
    branch && commitNamed(git, `refs/heads/${branch}`),
  ]);
  if (!commit) throw refusal(await whyNoCommit(git, path, ref));
  const head = ref ? ownHead : commit;
  if (!head) throw refusal(await whyNoCommit(git, path, undefined));
  const { work_tree, git_dir, common_dir } = location;
  const [refs, texts, manifests, warnings] = await Promise.all([
    listRefs(common_dir, commit, tmp),
    files && readFiles(git, head, files),
    surveyManifests(git, head, commit).catch(() => undefined),
    ref === undefined ? uncommittedWarnings(git, location, commit, tmp) : [],
  ]);
  return {
    repository: { work_tree, git_dir, common_dir, object_format: commit.length === 64 ? "sha256" : "sha1" },
    borrows_from: location.alternates,
    commit,
    head,
    head_branch: headBranch.stdout.toString().trim() || "HEAD",
    files: texts,
    manifests,
    refs_digest: refs.digest,
    branch_tip: branchTip,
    branch_prefix: agentBranch.ok ? "agent-" : "agent/",
    warnings,
  };
}
