import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { asLines, type Git, IDENTITY } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { type Entry, setEntries, updateIndex } from "../git/objects.js";
import type { StepRequest } from "../protocol.js";
import { BUILT_IN_IGNORES } from "./ignore.js";
import { copyIndex, type RunDir } from "./run-dir.js";

const AGENT_CONFIG = `[user]\n\tname = ${IDENTITY.name}\n\temail = ${IDENTITY.email}\n[gc]\n\tauto = 0\n`;

/** All in a workspace's `.git` that differs between two tasks on one commit. */
export function taskFiles(commit: string, branch: string | undefined, shallow: string[]): Record<string, string> {
  return {
    HEAD: branch ? `ref: refs/heads/${branch}\n` : `${commit}\n`,
    "packed-refs": branch ? `${commit} refs/heads/${branch}\n` : "",
    ...(shallow.length > 0 && { shallow: asLines(shallow) }),
  };
}

/** A `.git` for the agent's own use. Nothing of ours ever reads it. `pointers` are the LFS files that are filled in. */
export async function makeAgentGitDir(
  git: Git,
  run: RunDir,
  { store, commit, branch }: StepRequest<"checkout">,
  pointers: Entry[],
): Promise<void> {
  const gitDir = join(run.workspace, ".git");
  makeGitDir(gitDir, { like: commit, bare: false, config: AGENT_CONFIG });
  writeFileSync(join(gitDir, "objects/info/alternates"), asLines(store.objects));
  writeFileSync(join(gitDir, "info/exclude"), asLines(BUILT_IN_IGNORES));
  for (const [name, text] of Object.entries(taskFiles(commit, branch, store.shallow))) {
    writeFileSync(join(gitDir, name), text);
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
