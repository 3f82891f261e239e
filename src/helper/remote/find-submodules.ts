import type { Submodule } from "../../contract/internal/git-remote-api.js";
import { MAX_SUBMODULES } from "../../contract/internal/helper-constants.js";
import { Git } from "../git/git-runner.js";
import { GITLINK_MODE, listTreeFiles, readObjectInfo } from "../git/plumbing-commands.js";
import { resolveCommitId } from "../repository/resolve-repository.js";
import type { StepFunction } from "../step-types.js";
import {
  canRemoteTipReplaceOurs,
  HEADS_REF_PREFIX,
  isAgentRef,
  ORIGIN_REF_PREFIX,
  readAgentBranchTips,
  SUBMODULE_REF_PREFIX,
} from "./remote-refs.js";

const MAX_URL_CHARS = 1000;

/** The URLs in a commit's `.gitmodules`, by path. */
async function readSubmoduleUrls(git: Git, commit: string): Promise<Map<string, string | undefined>> {
  const { stdout } = await git.tryRun(["config", "-z", "--no-includes", "--list", `--blob=${commit}:.gitmodules`]);
  const entries = stdout.toString("latin1").split("\0");
  const settings = new Map(entries.map((entry) => entry.split("\n", 2) as [string, string]));
  const paths = [...settings].filter(([key]) => /^submodule\..+\.path$/.test(key));
  return new Map(paths.map(([key, path]) => [path, settings.get(key.replace(/path$/, "url"))]));
}

async function isReachable(git: Git, commit: string, ...from: string[]): Promise<boolean> {
  return (await git.text(["rev-list", "-n1", commit, "--not", ...from])) === "";
}

/** An agent's branch means the remote's, with what reviewers added, unless the mirror's has work that was not pushed. */
async function resolveBase(git: Git, ref: string): Promise<string | undefined> {
  const useRemote =
    isAgentRef(HEADS_REF_PREFIX + ref) && (await canRemoteTipReplaceOurs(git, await readAgentBranchTips(git, ref)));
  return resolveCommitId(git, useRemote ? ORIGIN_REF_PREFIX + ref : ref);
}

/** An agent's `.gitmodules` could name any repository that the token reads, so the default branch's stands in for it. */
export const findSubmodules: StepFunction<"find-submodules"> = async ({ gitDir, ref }) => {
  const git = new Git({ gitDir });
  const commit = await resolveBase(git, ref);
  const submodules: Submodule[] = [];
  const addThoseOf = async (holder: string, urlsFrom: string, parent?: number): Promise<void> => {
    const links = (await listTreeFiles(git, holder))
      .filter(({ mode }) => mode === GITLINK_MODE)
      .slice(0, MAX_SUBMODULES - submodules.length);
    if (links.length === 0) return;
    const urls = await readSubmoduleUrls(git, urlsFrom);
    const found = await readObjectInfo(
      git,
      links.map(({ id }) => id),
    );
    for (const { id, path } of links) {
      const present = found.some((object) => object.id === id && object.type === "commit");
      const url = urls.get(path);
      submodules.push({ commit: id, url: url && url.length <= MAX_URL_CHARS ? url : undefined, parent, present });
    }
  };
  if (!commit) return { submodules };
  const isTrusted = await isReachable(git, commit, "--exclude=agent/*", "--branches", "--tags");
  await addThoseOf(commit, isTrusted ? commit : "HEAD");
  // An array's iterator also visits what is added meanwhile. An agent may have chosen any commit of the mirror.
  for (const [index, { commit: id, present }] of submodules.entries()) {
    if (present && (await isReachable(git, id, `--glob=${SUBMODULE_REF_PREFIX}*`))) await addThoseOf(id, id, index);
  }
  return { commit, submodules };
};
