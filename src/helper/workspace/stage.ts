import { join } from "node:path";
import type { Warning } from "../../contract/public/results.js";
import type { BytePath } from "../files.js";
import type { Git } from "../git/git.js";
import { RAW_ATTRIBUTES, setAttributes } from "../git/git-dir.js";
import { type Entry, filtersOf, listIndex, setEntries, updateIndex } from "../git/objects.js";
import type { LfsBlobsByPointer } from "../step-types.js";
import type { Omission } from "./left-out.js";
import type { Survey } from "./survey.js";
import { findUnsafe } from "./vet.js";
import { restorePointers } from "./view.js";

/** The repository's line-end rules apply. Its filters cannot, since our git dir defines none. */
const LINE_END_ATTRIBUTES = "* -ident -working-tree-encoding\n";

async function filterWarnings(git: Git, paths: BytePath[]): Promise<Warning[]> {
  const count = (await filtersOf(git, paths)).size;
  const message = `Git LFS or another filter covers ${count} of the changed files, which were committed unfiltered; add them again after merging.`;
  return count > 0 ? [{ code: "unfiltered_files", message }] : [];
}

/** Brings the index from the checkout's state to the workspace's. */
export async function stage(
  git: Git,
  { base, deleted, candidates }: Survey,
  scratch: string,
  { parent, lfs }: { parent: string; lfs: LfsBlobsByPointer },
): Promise<{ omissions: Omission[]; warnings: Warning[] }> {
  // Raw bytes are compared first, or a file that was only touched would have its line ends rewritten.
  const rawGit = git.with({ index: join(scratch, "raw-index"), config: { "core.protectHFS": "true" } });
  await updateIndex(rawGit, ["--add", "--info-only"], candidates);
  const raw = await listIndex(rawGit);
  const isRewritten = ({ path, id }: Entry): boolean => base.get(path)?.id !== id;
  const rewritten = [...raw.values()].filter(isRewritten).map(({ path }) => path);
  const remoded = [...raw.values()].filter((entry) => !isRewritten(entry) && base.get(entry.path)?.mode !== entry.mode);

  await updateIndex(git, ["--force-remove"], deleted);
  await setEntries(git, remoded);
  setAttributes(git, LINE_END_ATTRIBUTES);
  await updateIndex(git, ["--add", "--replace"], rewritten);
  const restored = await restorePointers(git, parent, lfs);
  const warnings = await filterWarnings(
    git,
    rewritten.filter((path) => !restored.has(path)),
  );
  setAttributes(git, RAW_ATTRIBUTES);

  const unsafe = await findUnsafe(git, [...rewritten, ...remoded.map(({ path }) => path)], scratch);
  await updateIndex(git, ["--force-remove"], unsafe);
  await setEntries(
    git,
    unsafe.flatMap((path) => base.get(path) ?? []),
  );
  const refused = [...candidates.filter((path) => !raw.has(path)), ...unsafe];
  return { omissions: refused.map((path) => ({ path, reason: "unsafe_for_git" })), warnings };
}
