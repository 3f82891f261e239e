import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { asLines, type Git, IDENTITY } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { type Entry, setEntries, updateIndex } from "../git/objects.js";
import { EMPTY_PACKED_REFS, formatPackedRef, formatPackedRefsFile, type PackedRefs } from "../git/packed-refs.js";
import type { StepRequest } from "../step-types.js";
import { BUILT_IN_IGNORES } from "./ignore.js";
import { copyIndex, type RunDir } from "./run-dir.js";

const AGENT_CONFIG = `[user]\n\tname = ${IDENTITY.name}\n\temail = ${IDENTITY.email}\n[gc]\n\tauto = 0\n`;

/** All in a workspace's `.git` that differs between two tasks on one commit, as latin1 text. */
export function perTaskGitFiles(
  commit: string,
  branch: string | undefined,
  shallow: string[],
  refs: PackedRefs,
): Record<string, string> {
  const own = branch ? formatPackedRef({ name: `refs/heads/${branch}`, id: commit }) : "";
  return {
    HEAD: branch ? `ref: refs/heads/${branch}\n` : `${commit}\n`,
    "packed-refs": formatPackedRefsFile(own + refs.packed),
    ...(shallow.length > 0 && { shallow: asLines(shallow) }),
  };
}

/** A `.git` for the agent's own use. Nothing of ours ever reads it. `pointers` are the LFS files that are filled in. */
export async function makeAgentGitDir(
  git: Git,
  run: RunDir,
  { store, commit, branch, refs = EMPTY_PACKED_REFS }: StepRequest<"checkout">,
  pointers: Entry[],
): Promise<void> {
  const gitDir = join(run.workspace, ".git");
  const abbrev = refs.abbrev ? `[core]\n\tabbrev = ${refs.abbrev}\n` : "";
  makeGitDir(gitDir, { like: commit, bare: false, config: AGENT_CONFIG + abbrev });
  writeFileSync(join(gitDir, "objects/info/alternates"), asLines(store.objects));
  writeFileSync(join(gitDir, "info/exclude"), asLines(BUILT_IN_IGNORES));
  for (const [name, text] of Object.entries(perTaskGitFiles(commit, branch, store.shallow, refs))) {
    writeFileSync(join(gitDir, name), text, "latin1");
    // So that the launcher can give a waiting workspace to a task without a container.
    chmodSync(join(gitDir, name), 0o666);
  }
  const index = join(gitDir, "index");
  copyIndex(run.index, index);
  // Or the agent's git would show each as changed, and put its pointer back on a stash or a reset.
  await setEntries(git.with({ index }), pointers);
  await updateIndex(
    git.with({ index }),
    ["--skip-worktree"],
    pointers.map(({ path }) => path),
  );
}
