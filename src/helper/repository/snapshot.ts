import { join } from "node:path";
import type { Warning } from "../../contract/results.js";
import { asLines, type Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { type Entry, GITLINK_MODE, listObjects, listTree, packInto } from "../git/objects.js";
import type { StepRequest, StepResult } from "../protocol.js";
import { reopen } from "./open.js";

const WARNINGS = {
  missing_files:
    "This partial clone lacks some of the commit's files; the task does not see them, and they stay as they are.",
  submodules: "The repository has submodules, whose folders are empty in the workspace.",
  lfs: "The repository uses Git LFS; the workspace has the pointers, not the files.",
  filters: "The repository uses a clean/smudge filter; the workspace has those files as they are stored.",
};

async function filtersIn(git: Git, entries: Entry[]): Promise<string[]> {
  const ids = entries.filter(({ path }) => /(^|\/)\.gitattributes$/.test(path)).map(({ id }) => id);
  if (ids.length === 0) return [];
  const rules = await git.text(["cat-file", "--batch"], asLines(ids));
  return [...rules.matchAll(/^[^#\n]*[ \t]filter=(\S+)/gm)].map(([, name = ""]) => name);
}

/** Copies one commit, without its history. Nothing else of the repository can then be read from a sandbox. */
export async function snapshot(request: StepRequest<"snapshot">, tmp: string): Promise<StepResult<"snapshot">> {
  const { commit, into } = request;
  const alternates = [join(reopen(request).common_dir, "objects")];
  const git = makeGitDir(join(tmp, "copy.git"), { like: commit, shallow: [commit] }).with({ alternates });
  const [{ present, missing }, entries] = await Promise.all([listObjects(git, [commit]), listTree(git, commit)]);
  const [filters] = await Promise.all([filtersIn(git, entries), packInto(into, git, present)]);
  const found: Record<keyof typeof WARNINGS, boolean> = {
    missing_files: missing.length > 0,
    submodules: entries.some(({ mode }) => mode === GITLINK_MODE),
    lfs: filters.includes("lfs"),
    filters: filters.some((name) => name !== "lfs"),
  };
  const warnings: Warning[] = Object.entries(WARNINGS).map(([code, message]) => ({ code, message }));
  return { warnings: warnings.filter(({ code }) => found[code as keyof typeof WARNINGS]) };
}
