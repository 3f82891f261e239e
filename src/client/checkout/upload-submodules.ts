import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { latin1ToUtf8 } from "../../helper/fs-and-paths.js";
import type { Git } from "../../helper/git/git-runner.js";
import {
  filterExistingCommits,
  GITLINK_MODE,
  type GitEntry,
  listTreeFiles,
} from "../../helper/git/plumbing-commands.js";
import { listSubmoduleNames } from "../../helper/repository/snapshot-submodules-and-lfs.js";
import { type Checkout, openCheckoutIfAny, openGitForObjects } from "./open-checkout.js";
import { listAbsentObjects } from "./partial-clone.js";
import { streamPack } from "./stream-pack.js";
import { objectFormatOf, toExcludedRevisions, type UploadContext } from "./upload-commits.js";

/** A commit, and the repository that has it. */
interface Source {
  folders: Checkout;
  git: Git;
  commit: string;
}

/** Looks for a submodule's commit in the checkout, and then under `.git/modules`. */
async function findSubmodule(
  { mirror, tmp }: UploadContext,
  parent: Source,
  link: GitEntry,
): Promise<Source | undefined> {
  const { work_tree, git_dir, common_dir } = parent.folders;
  const path = latin1ToUtf8(link.path);
  const kept = (await listSubmoduleNames(parent, path)).flatMap((name) =>
    [git_dir, common_dir].map((dir) => join(dir, "modules", name)),
  );
  for (const dir of new Set([join(work_tree, path), ...kept])) {
    const folders = await openCheckoutIfAny(dir);
    if (!folders || folders.common_dir === common_dir) continue;
    // A task needs a submodule's files and not its history, so every commit is its own end.
    const git = openGitForObjects(folders, mkdtempSync(join(tmp, "module-")), link.id, [
      link.id,
      ...mirror.submodule_commits,
    ]);
    if ((await filterExistingCommits(git, [link.id])).length > 0) return { folders, git, commit: link.id };
  }
  return undefined;
}

async function uploadFiles(context: UploadContext, { git, commit }: Source, submodule: string): Promise<void> {
  const { connection, repository, mirror } = context;
  const revisions = [commit, ...toExcludedRevisions(await filterExistingCommits(git, mirror.submodule_commits))];
  if ((await listAbsentObjects(git, revisions)).length > 0) return;
  const header = { repository, object_format: objectFormatOf(commit), commits: [commit], shallow: [commit], submodule };
  const { accepted } = await connection.upload(header, streamPack(git, revisions, mirror.max_upload_bytes));
  await accepted;
}

/**
 * Sends the files of these commits' submodules, at any depth. The host warns of any that the checkout lacks. Nothing is
 * sent until `earlier`, the upload of the commits themselves, has been accepted.
 */
export async function uploadSubmodules(
  context: UploadContext,
  commits: string[],
  earlier: Promise<unknown> | undefined,
): Promise<void> {
  const { checkout, mirror, extraObjects, tmp } = context;
  const seen = new Set<string>();
  const visit = async (parent: Source, prefix: string): Promise<void> => {
    for (const link of await listTreeFiles(parent.git, parent.commit, "-d")) {
      if (link.mode !== GITLINK_MODE || seen.has(link.id)) continue;
      seen.add(link.id);
      const found = await findSubmodule(context, parent, link);
      if (!found) continue;
      const name = prefix + latin1ToUtf8(link.path);
      await earlier;
      if (!mirror.submodule_commits.includes(link.id)) await uploadFiles(context, found, name);
      await visit(found, `${name}/`);
    }
  };
  const own = openGitForObjects(checkout, join(tmp, "links.git"), commits[0] ?? "");
  const git = own.with({ alternates: [...(own.options.alternates ?? []), ...extraObjects] });
  for (const commit of commits) await visit({ folders: checkout, git, commit }, "");
}
