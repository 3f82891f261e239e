import { sha256OfJson } from "../../util/digest.js";
import type { Git } from "../git/git-runner.js";
import { formatPackedRef, type GitRef, isValidRefName } from "../git/packed-refs.js";
import { listReachableObjects } from "../git/plumbing-commands.js";
import { dropBlobsOverSizeLimit, readShallowBoundary } from "./commit-history.js";
import { openUserRepository } from "./open-repository.js";

const MAX_LISTING_BYTES = 32 << 20;
/** Enough for about 30,000 annotated tags, and within the size limit of a helper's response. */
const MAX_PACKED_BYTES = 4 << 20;
const MAX_WHOLE_BRANCHES = 8;
export const AGENT_BRANCH_REF_PATTERN = /^refs\/(heads|remotes\/[^/]+)\/agent[/-]/;
const MAIN_BRANCH = /\/(main|master|HEAD)$/;

interface RefListing {
  refs: GitRef[];
  abbrev: number | undefined;
  /** Changes whenever the same commit would get other refs or another history. */
  digest: string;
}

/** Lists the tags and branches, except agents' branches. If git cannot read the refs, the list is empty. */
export async function listUserRefs(git: Git, sampleId: string): Promise<GitRef[]> {
  const args = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];
  const listing = await git.readAtMost(args, MAX_LISTING_BYTES).catch(() => undefined);
  return (listing?.stdout.toString("latin1").split("\n").slice(0, -1) ?? [])
    .map((line) => ({ id: line.slice(0, sampleId.length), name: line.slice(sampleId.length + 1) }))
    .filter(({ name }) => isValidRefName(name) && !AGENT_BRANCH_REF_PATTERN.test(name));
}

/** The same, with what else a copy of the repository depends on. */
export async function listUserRefsWithDigest(commonDir: string, sampleId: string, tmp: string): Promise<RefListing> {
  const git = openUserRepository(commonDir, tmp);
  const [refs, short] = await Promise.all([
    listUserRefs(git, sampleId),
    // Git lengthens an abbreviation that is ambiguous, so this asks about an id that no object has.
    git.tryRun(["rev-parse", "--short", "f".repeat(sampleId.length)]),
  ]);
  const abbrev = short.ok ? short.stdout.toString().trim().length : undefined;
  return { refs, abbrev, digest: sha256OfJson(refs, abbrev, readShallowBoundary(commonDir)) };
}

/** Keeps the refs that point to one of these commits, in the order of the commits, up to a total size. */
export async function filterRefsByCommits(git: Git, refs: GitRef[], commits: Set<string>): Promise<GitRef[]> {
  const others = [...new Set(refs.map(({ id }) => id))].filter((id) => !commits.has(id));
  const revisions = others.map((id) => `${id}^{}`);
  const answers = await git.lines(["cat-file", "--batch-check=%(objectname)", "--buffer"], revisions);
  const peeled = new Map(others.map((id, n) => [id, answers[n]]));
  const byCommit = new Map<string, GitRef[]>();
  for (const { name, id } of refs) {
    const commit = peeled.get(id) ?? id;
    const here = byCommit.get(commit) ?? [];
    here.push({ name, id, peeled: peeled.get(id) });
    byCommit.set(commit, here);
  }
  let bytesLeft = MAX_PACKED_BYTES;
  return [...commits]
    .flatMap((commit) => byCommit.get(commit) ?? [])
    .filter((ref) => {
      bytesLeft -= formatPackedRef(ref).length;
      return bytesLeft >= 0;
    });
}

/**
 * The objects that these refs need besides their commits: annotated tags, and all files of the main and the newest
 * branches, however old or large, so that `git diff main` works.
 */
export async function listObjectsForRefs(
  git: Git,
  refs: GitRef[],
  commit: string,
  copied: Set<string>,
): Promise<string[]> {
  const tags = refs.filter(({ id, peeled }) => peeled && !copied.has(id)).map(({ id }) => id);
  const branches = refs.filter(({ name, id }) => !name.startsWith("refs/tags/") && id !== commit);
  const tips = new Set([...branches.filter(({ name }) => MAIN_BRANCH.test(name)), ...branches].map(({ id }) => id));
  const trees = [...tips].slice(0, MAX_WHOLE_BRANCHES).map((id) => `${id}^{tree}`);
  const [ofTags, ofBranches] = await Promise.all([
    // A tag may name another tag, which need not have a ref.
    tags.length > 0 ? listReachableObjects(git, [...tags, `^${commit}`], "--filter=object:type=tag") : undefined,
    trees.length > 0 ? listReachableObjects(git, [...trees, `^${commit}^{tree}`], "--ignore-missing") : undefined,
  ]);
  const lacking = ofBranches?.present.filter((id) => !copied.has(id)) ?? [];
  return [...(ofTags?.present ?? []), ...(await dropBlobsOverSizeLimit(git, lacking, Number.POSITIVE_INFINITY))];
}
