import { join } from "node:path";
import { readJsonIfExists, writeFileDurably } from "../../util/files.js";
import { latin1ToBuffer, latin1ToUtf8 } from "../fs-and-paths.js";
import { makeGitDir } from "../git/git-dir.js";
import { Git } from "../git/git-runner.js";
import { isAncestor, readObjectInfo } from "../git/plumbing-commands.js";
import { openMirror } from "../mirror/open-mirror.js";
import type { StepFunction } from "../step-types.js";
import { withGatewayRelayUrl } from "./connect-remote.js";
import { fetchObjects } from "./fetch-objects.js";
import {
  canRemoteTipReplaceOurs,
  HEADS_REF_PREFIX,
  isAgentRef,
  listRemoteRefs,
  PUSHED_REF_PREFIX,
  planRefUpdates,
  readAgentBranchTips,
  readRefs,
  removeStaleLocks,
  SUBMODULE_REF_PREFIX,
  updateRefs,
} from "./remote-refs.js";

/** A file for each ref is slow to list. */
const MAX_LOOSE_UPDATES = 100;

const submoduleUrlsFile = (gitDir: string): string => join(gitDir, "submodule-urls.json");
const readSubmoduleUrls = (gitDir: string): string[] => readJsonIfExists<string[]>(submoduleUrlsFile(gitDir)) ?? [];

/** Gives nothing if the two conflict. */
async function mergeCommits(git: Git, branch: string, ours: string, theirs: string): Promise<string | undefined> {
  const { ok, stdout } = await git.tryRun(["merge-tree", "--write-tree", "--no-messages", ours, theirs]);
  if (!ok) return undefined;
  const message = `Merge the commits that were pushed to ${branch}`;
  return git.text(["commit-tree", "-p", ours, "-p", theirs, "-m", message, stdout.toString().trim()]);
}

/**
 * Moves a task's branch to what others pushed there, and says whether it still lacks some of that. Only the task's own
 * follow-up does this. Work that is under way when its branch moves would get another branch, and another pull request.
 */
async function takeOthersCommits(git: Git, branch: string): Promise<boolean> {
  const tips = await readAgentBranchTips(git, branch);
  const { ours, theirs, pushed } = tips;
  if (!ours || !theirs) return false;
  let tip = (await canRemoteTipReplaceOurs(git, tips)) ? theirs : undefined;
  if (!tip && (await isAncestor(git, theirs, ours))) return false;
  // A merge with a rewritten branch would bring back what its reviewer removed.
  if (!tip && pushed && (await isAncestor(git, pushed, theirs))) tip = await mergeCommits(git, branch, ours, theirs);
  if (tip) await updateRefs(git, new Map([[HEADS_REF_PREFIX + branch, tip]]).set(PUSHED_REF_PREFIX + branch, theirs));
  return !tip;
}

/** Brings a URL's mirror up to date, and makes it if it is new. If nothing changed, that costs one listing. */
export const fetchRemote: StepFunction<"fetch-remote"> = ({ gitDir, socket, room, mergeInto }, tmp) =>
  withGatewayRelayUrl(socket, async (url) => {
    const { refs, head } = await listRemoteRefs(makeGitDir(join(tmp, "list.git"), { sampleId: "" }), url);
    const git = openMirror(gitDir, head.id).with({ config: { "core.fsync": "loose-object,reference" } });
    removeStaleLocks(git);
    const tips = [...new Set([head.id, ...refs.values()])];
    await fetchObjects(git, url, tips, room);
    const updates = planRefUpdates(await readRefs(git), refs);
    // These are not synced one by one, since the next fetch would write them again.
    await updateRefs(git.with({ config: {} }), updates);
    if (updates.size > MAX_LOOSE_UPDATES) await git.text(["pack-refs", "--all"]);
    const headText = head.ref && !isAgentRef(head.ref) ? `ref: ${head.ref}` : head.id;
    writeFileDurably(join(gitDir, "HEAD"), latin1ToBuffer(`${headText}\n`), 0o644);
    const files = await readObjectInfo(
      git,
      tips.map((id) => `${id}:.gitmodules`),
    );
    return {
      default_branch: head.ref && latin1ToUtf8(head.ref.slice(HEADS_REF_PREFIX.length)),
      has_submodules: files.length > 0,
      submodule_urls: readSubmoduleUrls(gitDir),
      diverged: mergeInto !== undefined && (await takeOthersCommits(git, mergeInto)),
    };
  });

export const fetchCommits: StepFunction<"fetch-commits"> = ({ gitDir, socket, room, commits, submoduleUrl }) =>
  withGatewayRelayUrl(socket, async (url) => {
    const git = new Git({ gitDir });
    removeStaleLocks(git);
    if (submoduleUrl !== undefined) {
      // This comes first, so that no code is ever in the mirror without its origin being known.
      const urls = [...new Set([...readSubmoduleUrls(gitDir), submoduleUrl])];
      writeFileDurably(submoduleUrlsFile(gitDir), JSON.stringify(urls), 0o644);
    }
    await fetchObjects(git, url, commits, room);
    // The next fetch tells the remote of these refs, and so gets only what is new.
    const prefix = submoduleUrl === undefined ? "refs/fetched/" : SUBMODULE_REF_PREFIX;
    await updateRefs(git, new Map(commits.map((id) => [prefix + id, id])));
    return {};
  });
