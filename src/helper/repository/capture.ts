import { join } from "node:path";
import { refusal } from "../errors.js";
import { type BytePath, lstatIfPresent, pathIn } from "../files.js";
import { filtersOf, listObjects, listTouched, packInto, updateIndex } from "../git/objects.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { copyIndex } from "../workspace/run-dir.js";
import { locate } from "./locate.js";
import { surveyManifests } from "./manifests.js";
import { gitIn } from "./open.js";
import { openCheckout } from "./uncommitted.js";

const MESSAGE = "Uncommitted changes\n\nThe working tree as it was when the task began.\n";

/** Commits the user's working tree into the conversation's store, by way of a copy of their index. */
export async function capture(request: StepRequest<"capture">, tmp: string): Promise<StepResult<"capture">> {
  const { roots, repository, parent, into, maxFileBytes } = request;
  const location = locate(roots, repository.work_tree);
  if (location.git_dir !== repository.git_dir) throw refusal("The repository has just been replaced; try again.");
  if (location.work_tree === location.git_dir) {
    throw refusal("A bare repository has no working tree; leave include_uncommitted out, or name a checkout.");
  }
  const index = join(tmp, "index");
  const git = (await openCheckout(gitIn(location.git_dir, tmp), location, parent, tmp)).with({ index });
  if (lstatIfPresent(join(location.git_dir, "index"))) copyIndex(join(location.git_dir, "index"), index);
  else await git.text(["read-tree", parent]);

  const [touched, added] = await Promise.all([
    listTouched(git),
    git.records(["ls-files", "--others", "--exclude-standard", "-z"]),
  ]);
  const paths = [...touched.keys(), ...added];
  const filters = await filtersOf(git, paths);
  const [deleted, changed, skipped]: [BytePath[], BytePath[], BytePath[]] = [[], [], []];
  for (const path of paths) {
    const stats = touched.get(path)?.status === "D" ? undefined : lstatIfPresent(pathIn(location.work_tree, path));
    const readable = stats?.isSymbolicLink() || (stats?.isFile() && stats.mode & 0o400 && stats.size <= maxFileBytes);
    if (!stats || (stats.isDirectory() && touched.has(path))) deleted.push(path);
    // A filter cannot run here, and may be what keeps the file's content secret.
    else (readable && !filters.has(path) ? changed : skipped).push(path);
  }
  await updateIndex(git, ["--force-remove"], deleted);
  await updateIndex(git, ["--add", "--replace", "--remove"], changed);

  const message = `${skipped.length} uncommitted paths were left out: they are over limits.collected_file, unreadable, under Git LFS or another filter, or in a nested repository; commit them if the task needs them.`;
  const warnings = skipped.length > 0 ? [{ code: "uncommitted_left_out", message }] : [];
  const tree = await git.text(["write-tree", "--missing-ok"]);
  if (tree === (await git.text(["rev-parse", `${parent}^{tree}`]))) return { commit: parent, warnings };
  const commit = await git.text(["commit-tree", "-p", parent, tree], MESSAGE);
  await packInto(into, git, (await listObjects(git, [commit, `^${parent}`])).present);
  return { commit, manifests: await surveyManifests(git, parent, commit).catch(() => undefined), warnings };
}
