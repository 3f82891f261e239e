import { join } from "node:path";
import { latin1ToUtf8 } from "../fs-and-paths.js";
import { makeGitDir } from "../git/git-dir.js";
import type { Git } from "../git/git-runner.js";
import { type GitEntry, setIndexEntries } from "../git/plumbing-commands.js";
import { DIFF_TREE_ARGS, listTreeChanges } from "../git/tree-changes.js";
import { recheckRepository } from "../repository/open-repository.js";
import { isTestPath } from "../review/path-patterns.js";
import { scanPatch } from "../review/scan-patch.js";
import { StepError } from "../step-error.js";
import type { StepFunction } from "../step-types.js";
import { commitAndPack } from "../workspace/commit-and-pack.js";
import { restoreCheckConfig } from "../workspace/restore-check-config.js";
import { hasSubmoduleOrLfsFile } from "./has-submodule-or-lfs-file.js";

const OUTSIDE_CONTENT = "The hidden tests change a submodule or a Git LFS file, which a check cannot be given.";

/** The base's version of every test that the work changed, and of every file that it made tamper with the test runner. */
async function listEntriesToRestore(git: Git, base: string, commit: string): Promise<GitEntry[]> {
  const [changes, { runnerHooks }] = await Promise.all([
    listTreeChanges(git, base, commit),
    scanPatch(git.stream([...DIFF_TREE_ARGS, "--unified=0", "--irreversible-delete", base, commit])),
  ]);
  return changes.map(({ before }) => before).filter(({ path }) => isTestPath(path) || runnerHooks.has(path));
}

/**
 * Commits the work with the base's tests and check settings, and with the hidden tests on top. The commit goes among
 * the object store's results, which no agent's sandbox is given.
 */
export const addHiddenTests: StepFunction<"add-hidden-tests"> = async (request, tmp) => {
  const { store, commit, base, checks } = request;
  const { common_dir, alternates } = recheckRepository(request);
  const objects = makeGitDir(join(tmp, "store.git"), { sampleId: commit, shallow: store.shallow }).with({
    alternates: [...store.objects, join(common_dir, "objects"), ...alternates],
  });
  const git = objects.with({ index: join(tmp, "index") });
  const writeTree = (): Promise<string> => git.text(["write-tree", "--missing-ok"]);

  await git.text(["read-tree", commit]);
  await setIndexEntries(git, await listEntriesToRestore(objects, base, commit));
  await restoreCheckConfig(git, await git.text(["rev-parse", `${base}^{tree}`]), await writeTree(), checks);
  const wanted = new Set(request.test_files);
  const listHidden = async (tree: string): Promise<GitEntry[]> =>
    (await listTreeChanges(objects, tree, request.tests_from))
      .map(({ after }) => after)
      .filter(({ path }) => wanted.has(latin1ToUtf8(path)));
  if (await hasSubmoduleOrLfsFile(objects, await listHidden(base))) throw new StepError("repository", OUTSIDE_CONTENT);
  await setIndexEntries(git, await listHidden(await writeTree()));
  // Some builds read the last commit's date.
  const date = Number(await objects.text(["log", "-1", "--format=%ct", commit]));
  const details = { store, parent: commit, message: "Add the hidden tests", date };
  return { commit: await commitAndPack(objects, await writeTree(), details) };
};
