import { createHash } from "node:crypto";
import { asLines, type Git } from "../git/git.js";
import { listObjects } from "../git/objects.js";
import { formatPackedRef, type GitRef, isValidRefName } from "../git/packed-refs.js";
import { readShallow, trimOld } from "./history.js";
import { gitIn } from "./open.js";

const MAX_LISTING_BYTES = 32 << 20;
/** Room for about 30,000 annotated tags, within what a helper may answer. */
const MAX_PACKED_BYTES = 4 << 20;
const MAX_WHOLE_BRANCHES = 8;
const TASK_BRANCH = /^refs\/(heads|remotes\/[^/]+)\/agent[/-]/;
const MAIN_BRANCH = /\/(main|master|HEAD)$/;

export interface RefListing {
  refs: GitRef[];
  abbrev: number | undefined;
  /** Changes whenever the same commit would get other refs or another history. */
  digest: string;
}

/** The repository's tags and branches, but for those of tasks. One whose refs cannot be read has none. */
export async function listRefs(commonDir: string, like: string, tmp: string): Promise<RefListing> {
  const git = gitIn(commonDir, tmp);
  const args = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];
  const [listing, short] = await Promise.all([
    git.head(args, MAX_LISTING_BYTES).catch(() => undefined),
    // An id that no object has, so that no similar one makes it longer.
    git.attempt(["rev-parse", "--short", "f".repeat(like.length)]),
  ]);
  const refs = (listing?.stdout.toString("latin1").split("\n").slice(0, -1) ?? [])
    .map((line) => ({ id: line.slice(0, like.length), name: line.slice(like.length + 1) }))
    .filter(({ name }) => isValidRefName(name) && !TASK_BRANCH.test(name));
  const abbrev = short.ok ? short.stdout.toString().trim().length : undefined;
  const state = JSON.stringify([refs, abbrev, readShallow(commonDir)]);
  return { refs, abbrev, digest: createHash("sha256").update(state).digest("hex") };
}

/** Those that lead to one of these commits, in the order of the commits, and as many as fit. */
export async function refsInto(git: Git, refs: GitRef[], commits: Set<string>): Promise<GitRef[]> {
  const others = [...new Set(refs.map(({ id }) => id))].filter((id) => !commits.has(id));
  const peel = ["cat-file", "--batch-check=%(objectname)", "--buffer"];
  const answers = others.length > 0 ? await git.lines(peel, asLines(others.map((id) => `${id}^{}`))) : [];
  const peeled = new Map(others.map((id, n) => [id, answers[n]]));
  const byCommit = new Map<string, GitRef[]>();
  for (const { name, id } of refs) {
    const commit = peeled.get(id) ?? id;
    const here = byCommit.get(commit) ?? [];
    here.push({ name, id, peeled: peeled.get(id) });
    byCommit.set(commit, here);
  }
  let room = MAX_PACKED_BYTES;
  return [...commits]
    .flatMap((commit) => byCommit.get(commit) ?? [])
    .filter((ref) => {
      room -= formatPackedRef(ref).length;
      return room >= 0;
    });
}

/**
 * What these refs need beside their commits: the annotated tags, and for `git diff main` the files of the main and the
 * newest branches, however old or large.
 */
export async function objectsOfRefs(git: Git, refs: GitRef[], commit: string, held: Set<string>): Promise<string[]> {
  const tags = refs.filter(({ id, peeled }) => peeled && !held.has(id)).map(({ id }) => id);
  const branches = refs.filter(({ name, id }) => !name.startsWith("refs/tags/") && id !== commit);
  const tips = new Set([...branches.filter(({ name }) => MAIN_BRANCH.test(name)), ...branches].map(({ id }) => id));
  const trees = [...tips].slice(0, MAX_WHOLE_BRANCHES).map((id) => `${id}^{tree}`);
  const [ofTags, ofBranches] = await Promise.all([
    // A tag may name another tag, which need not have a ref.
    tags.length > 0 ? listObjects(git, [...tags, `^${commit}`], "--filter=object:type=tag") : undefined,
    trees.length > 0 ? listObjects(git, [...trees, `^${commit}^{tree}`], "--ignore-missing") : undefined,
  ]);
  const lacking = ofBranches?.present.filter((id) => !held.has(id)) ?? [];
  return [...(ofTags?.present ?? []), ...(await trimOld(git, lacking, Number.POSITIVE_INFINITY))];
}
