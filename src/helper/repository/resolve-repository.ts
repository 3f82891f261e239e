import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Git } from "../git/git-runner.js";
import { readObjectInfo } from "../git/plumbing-commands.js";
import { repositoryRefusedError } from "../step-error.js";
import type { StepFunction } from "../step-types.js";
import { openGitOnRepositoryObjects } from "./commit-history.js";
import { readFolderId } from "./find-moved-repository.js";
import { locateRepository } from "./locate-repository.js";
import { openUserRepository } from "./open-repository.js";
import { projectFileWarnings } from "./project-file-warnings.js";
import { readManifests } from "./read-manifests.js";
import { readCommitTextFiles } from "./read-text-files.js";
import { listUserRefsWithDigest } from "./snapshot-refs.js";
import { uncommittedChangesWarnings } from "./uncommitted-changes.js";

async function resolveObjectId(git: Git, revision: string): Promise<string | undefined> {
  const { ok, stdout } = await git.tryRun(["rev-parse", "-q", "--verify", "--end-of-options", revision]);
  const id = stdout.toString().trim();
  return ok && /^[0-9a-f]+$/.test(id) ? id : undefined;
}

/** This takes two steps, since `^{commit}` would become part of the search text in a revision such as `:/text`. */
export async function resolveCommitId(git: Git, revision: string): Promise<string | undefined> {
  const id = revision === "HEAD" ? revision : await resolveObjectId(git, revision);
  return id && resolveObjectId(git, `${id}^{commit}`);
}

export async function explainMissingCommit(git: Git, path: string, ref: string | undefined): Promise<string> {
  const repository = `The repository at ${JSON.stringify(path)}`;
  if (!(await git.tryRun(["rev-parse", "--git-dir"])).ok) {
    return `${repository} cannot be read: its config is damaged or needs a newer git; check it with git status.`;
  }
  if (ref === undefined) return `${repository} has no commit yet; commit something first.`;
  return `${repository} has no commit named ${JSON.stringify(ref)}; check the branch, tag or id.`;
}

async function compareCommits(git: Git, commit: string, other: string): Promise<"ahead" | "behind" | undefined> {
  if ((await git.tryRun(["merge-base", "--is-ancestor", other, commit])).ok) return "ahead";
  return (await git.tryRun(["merge-base", "--is-ancestor", commit, other])).ok ? "behind" : undefined;
}

export const resolveRepository: StepFunction<"resolve"> = async (request, tmp) => {
  const { roots, path, ref, branch, files, history, mirror } = request;
  const location = locateRepository(roots, path);
  const folderId = readFolderId(location.common_dir);
  const git = openUserRepository(location.git_dir, tmp);
  const headName = mirror?.head?.commit ?? "HEAD";
  const [commit, ownHead, headBranch, agentBranch, branchTip] = await Promise.all([
    resolveCommitId(git, ref === undefined || ref === "HEAD" ? headName : ref),
    ref && resolveCommitId(git, headName),
    git.tryRun(["symbolic-ref", "-q", "HEAD"]),
    git.tryRun(["show-ref", "--verify", "-q", "refs/heads/agent"]),
    branch && resolveCommitId(git, `refs/heads/${branch}`),
  ]);
  const head = ref ? ownHead : commit;
  if (mirror?.head && !(commit && head)) {
    const missing = JSON.stringify(head ? ref : headName);
    throw repositoryRefusedError(
      `Your mirror of ${JSON.stringify(mirror.name)} has no commit ${missing}; upload it first.`,
    );
  }
  const name = mirror?.name ?? path;
  if (!commit) throw repositoryRefusedError(await explainMissingCommit(git, name, ref));
  if (!head) throw repositoryRefusedError(await explainMissingCommit(git, name, undefined));
  const { work_tree, git_dir, common_dir } = location;
  const [refs, texts, manifests, warnings, known] = await Promise.all([
    listUserRefsWithDigest(common_dir, commit, tmp),
    files && readCommitTextFiles(git, head, files),
    readManifests(git, head, commit).catch(() => undefined),
    ref === undefined ? uncommittedChangesWarnings(location, commit, tmp) : [],
    // Read without the repository's config, so that a partial clone does not try to fetch them.
    history && readObjectInfo(openGitOnRepositoryObjects(common_dir, join(tmp, "known.git"), commit, []), history),
  ]);
  // What was read may be incomplete, and a task would then run without its checks.
  if (!existsSync(common_dir) || readFolderId(common_dir) !== folderId) {
    throw repositoryRefusedError(`The repository at ${JSON.stringify(path)} moved while it was read; try again.`);
  }
  return {
    repository: { work_tree, git_dir, common_dir, object_format: commit.length === 64 ? "sha256" : "sha1", mirror },
    folder_id: mirror ? undefined : folderId,
    lacks_history: known && known.length === 0,
    borrows_from: location.alternates,
    commit,
    head,
    head_branch: mirror?.head?.branch ?? (headBranch.stdout.toString().trim() || "HEAD"),
    files: texts,
    manifests,
    refs_digest: refs.digest,
    branch_tip: branchTip,
    against_branch: mirror && branchTip && ref !== "HEAD" ? await compareCommits(git, commit, branchTip) : undefined,
    branch_prefix: agentBranch.ok ? "agent-" : "agent/",
    warnings: [...warnings, ...projectFileWarnings(location, manifests?.head)],
  };
};
