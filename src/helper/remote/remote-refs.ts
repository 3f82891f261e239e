import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Git, joinWithNewlines } from "../git/git-runner.js";
import { isValidRefName } from "../git/packed-refs.js";
import { isAncestor } from "../git/plumbing-commands.js";
import { resolveCommitId } from "../repository/resolve-repository.js";
import { repositoryRefusedError } from "../step-error.js";
import { withHttpAllowed } from "./connect-remote.js";

/** Ids by full ref name. */
export type IdsByRefName = Map<string, string>;

export const HEADS_REF_PREFIX = "refs/heads/";
/** The remote's branches, including agents', as they were last seen. */
export const ORIGIN_REF_PREFIX = "refs/remotes/origin/";
/** For each agent's branch, the newest of its commits that the remote is known to have had. */
export const PUSHED_REF_PREFIX = "refs/pushed/";

/** The commits that were fetched from submodules' repositories, each by its id. */
export const SUBMODULE_REF_PREFIX = "refs/submodules/";

/** About 200,000 refs. */
const MAX_LISTING_BYTES = 16 << 20;

export interface RemoteListing {
  refs: IdsByRefName;
  /** The id and, unless it is detached, the full name of what the remote's HEAD is on. */
  head: { id: string; ref: string | undefined };
}

/** Lists the remote's branches and tags. A ref with a name that git would refuse is left out. */
export async function listRemoteRefs(git: Git, url: string): Promise<RemoteListing> {
  const args = ["ls-remote", "--symref", url, "HEAD", `${HEADS_REF_PREFIX}*`, "refs/tags/*"];
  const { stdout, truncated } = await withHttpAllowed(git).readAtMost(args, MAX_LISTING_BYTES);
  if (truncated) throw repositoryRefusedError("The remote repository has too many branches and tags.");
  const text = stdout.toString("latin1");
  const all = new Map([...text.matchAll(/^([0-9a-f]{40,64})\t(.+)$/gm)].map(([, id = "", name = ""]) => [name, id]));
  const refs = new Map([...all].filter(([name]) => isValidRefName(name) && /^refs\/(heads|tags)\//.test(name)));
  const named = /^ref: (refs\/heads\/.+)\tHEAD$/m.exec(text)?.[1];
  // A bare repository's HEAD may name a branch that was never pushed.
  const candidates = all.has("HEAD") ? [named] : [`${HEADS_REF_PREFIX}main`, `${HEADS_REF_PREFIX}master`];
  const ref = candidates.find((name) => name && refs.has(name));
  const id = ref ? refs.get(ref) : all.get("HEAD");
  if (id) return { refs, head: { id, ref } };
  const problem = refs.size > 0 ? "has no default branch; set one" : "has no commit yet; push something first";
  throw repositoryRefusedError(`The remote repository ${problem}.`);
}

export async function readRefs(git: Git): Promise<IdsByRefName> {
  const lines = await git.lines(["for-each-ref", "--format=%(refname) %(objectname)"]);
  return new Map(lines.map((line) => line.split(" ") as [string, string]));
}

/** Agents' branches belong to the mirror. A branch named `agent` would be in their way. */
export function isAgentRef(name: string): boolean {
  return `${name}/`.startsWith(`${HEADS_REF_PREFIX}agent/`);
}

/** The refs that make the mirror follow the remote, with `undefined` for those that are gone. */
export function planRefUpdates(mirror: IdsByRefName, remote: IdsByRefName): Map<string, string | undefined> {
  const wanted: IdsByRefName = new Map();
  for (const [name, id] of remote) {
    if (!isAgentRef(name)) wanted.set(name, id);
    if (name.startsWith(HEADS_REF_PREFIX)) wanted.set(ORIGIN_REF_PREFIX + name.slice(HEADS_REF_PREFIX.length), id);
  }
  const follows = (name: string): boolean => /^refs\/(heads|tags|remotes)\//.test(name) && !isAgentRef(name);
  const gone = [...mirror.keys()].filter((name) => follows(name) && !wanted.has(name));
  const changed = [...wanted].filter(([name, id]) => mirror.get(name) !== id);
  return new Map([...gone.map((name): [string, undefined] => [name, undefined]), ...changed]);
}

/** Only one step writes to a mirror at a time, so any lock was left by one that was killed. */
export function removeStaleLocks({ options: { gitDir } }: Git): void {
  const below = readdirSync(join(gitDir, "refs"), { recursive: true, encoding: "utf8" }).map((name) => `refs/${name}`);
  for (const name of [...below.filter((name) => name.endsWith(".lock")), "packed-refs.lock", "HEAD.lock"]) {
    rmSync(join(gitDir, name), { force: true });
  }
}

/** Deletes first, since git cannot replace a branch `a` with `a/b` in one transaction. */
export async function updateRefs(git: Git, updates: Map<string, string | undefined>): Promise<void> {
  const deletions = [...updates].flatMap(([name, id]) => (id ? [] : [`delete ${name}`]));
  const changes = [...updates].flatMap(([name, id]) => (id ? [`update ${name} ${id}`] : []));
  for (const commands of [deletions, changes]) {
    if (commands.length > 0) await git.text(["update-ref", "--no-deref", "--stdin"], joinWithNewlines(commands));
  }
}

/** Where an agent's branch is in the mirror, where it was last seen on the remote, and how far it was pushed. */
type AgentBranchTips = Record<"ours" | "theirs" | "pushed", string | undefined>;

export async function readAgentBranchTips(git: Git, branch: string): Promise<AgentBranchTips> {
  const [ours, theirs, pushed] = await Promise.all(
    [HEADS_REF_PREFIX, ORIGIN_REF_PREFIX, PUSHED_REF_PREFIX].map((prefix) => resolveCommitId(git, prefix + branch)),
  );
  return { ours, theirs, pushed };
}

/** Whether the remote's tip can take the place of ours. If all was pushed, even a rewritten one loses nothing unseen. */
export async function canRemoteTipReplaceOurs(git: Git, { ours, theirs, pushed }: AgentBranchTips): Promise<boolean> {
  return theirs !== undefined && (ours === undefined || pushed === ours || (await isAncestor(git, ours, theirs)));
}
