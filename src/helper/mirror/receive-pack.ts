import { mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncDir, writeFileDurably } from "../../util/files.js";
import { MIB } from "../../util/units.js";
import { makeGitDir } from "../git/git-dir.js";
import { Git, joinWithNewlines } from "../git/git-runner.js";
import { filterExistingCommits, GITLINK_MODE, parseTreeRecord } from "../git/plumbing-commands.js";
import { readShallowBoundary } from "../repository/commit-history.js";
import { resolveRepository } from "../repository/resolve-repository.js";
import { StepError } from "../step-error.js";
import type { StepFunction, StepRequest } from "../step-types.js";
import { checkCheckoutSize, checkUnpackedSize, indexPack } from "./check-pack.js";
import { writeClientRefs } from "./mirror-refs.js";
import { openMirror } from "./open-mirror.js";

/** A longer list would not fit in the size up to which git's small files are read. */
const MAX_SHALLOW_COMMITS = 15_000;
/** A request names at most four. Later steps have limits of their own, but cannot name the cause. */
const MAX_MEASURED_COMMITS = 8;
/** Every `mirror_state` answers with these, at 43 bytes each. */
const MAX_LISTED_TREES = 2000;
const MAX_TREE_LISTING_BYTES = 16 * MIB;

/** History ends only where a parent is really missing, so an upload from a shallower clone cuts nothing off. */
async function findShallowCommits(git: Git, candidates: string[]): Promise<string[]> {
  const listing = await git.lines(
    ["rev-list", "--no-walk=unsorted", "--parents", "--stdin"],
    await filterExistingCommits(git, candidates),
  );
  const commits = listing.map((line) => line.split(" "));
  const parents = commits.flatMap((ids) => ids.slice(1));
  const present = new Set(await filterExistingCommits(git, parents));
  const shallow = commits.flatMap(([id = "", ...own]) => (own.every((parent) => present.has(parent)) ? [] : [id]));
  if (shallow.length <= MAX_SHALLOW_COMMITS) return shallow;
  throw new StepError("too_large", "The history ends at too many commits; run git fetch --unshallow and try again.");
}

/** A commit's folders, the highest first. Two shallow clones share most of these, even if they share no commit. */
async function listTrees(git: Git, commit: string): Promise<string[]> {
  const { stdout } = await git.readAtMost(["ls-tree", "-r", "-d", "-z", commit], MAX_TREE_LISTING_BYTES);
  const folders = stdout
    .toString("latin1")
    .split("\0")
    .slice(0, -1)
    .map(parseTreeRecord)
    .flatMap(({ mode, id, path }) => (mode === GITLINK_MODE ? [] : [{ id, depth: path.split("/").length }]))
    .sort((a, b) => a.depth - b.depth);
  const root = await git.text(["rev-parse", `${commit}^{tree}`]);
  return [...new Set([root, ...folders.map(({ id }) => id)])].slice(0, MAX_LISTED_TREES);
}

function writeShallowFile(gitDir: string, commits: string[]): void {
  if (commits.length === 0) rmSync(join(gitDir, "shallow"), { force: true });
  else writeFileDurably(join(gitDir, "shallow"), joinWithNewlines([...new Set(commits)].sort()), 0o644);
}

type Room = Pick<StepRequest<"receive-pack">["limits"], "roomBytes" | "noRoom">;

export function assertPacksFit(packDir: string, { roomBytes, noRoom }: Room): void {
  const bytes = readdirSync(packDir).reduce((sum, name) => sum + statSync(join(packDir, name)).size, 0);
  if (bytes > roomBytes) throw new StepError(noRoom.code, noRoom.message);
}

/** Git takes a pack to be there once its index is. */
export function movePack(from: string, to: string): void {
  const names = readdirSync(from).sort((a, b) => Number(a.endsWith(".idx")) - Number(b.endsWith(".idx")));
  for (const name of names) renameSync(join(from, name), join(to, name));
  syncDir(to);
}

/** Unpacks into the quarantine, and says whether there is anything to keep. */
async function checkPack(git: Git, packDir: string, { pack, limits }: StepRequest<"receive-pack">): Promise<boolean> {
  if (statSync(pack).size === 0) return false;
  await indexPack(git, pack, limits.uploadBytes);
  assertPacksFit(packDir, limits);
  return (await checkUnpackedSize(git, limits.uploadBytes)) > 0;
}

async function checkCommits(git: Git, { header, known, limits }: StepRequest<"receive-pack">): Promise<void> {
  const present = new Set(await filterExistingCommits(git, header.commits));
  const missing = header.commits.find((id) => !present.has(id));
  if (missing) {
    throw new StepError("upload_refused", `The commit ${missing} is neither in the upload nor in your mirror.`);
  }
  let [before] = known;
  for (const commit of header.commits.filter((id) => !known.includes(id)).slice(0, MAX_MEASURED_COMMITS)) {
    await checkCheckoutSize(git, commit, before, limits.mirrorBytes);
    before = commit;
  }
}

/** Adds an upload to a mirror. Until it has passed every check, it is in a folder that the mirror does not read. */
export const receivePack: StepFunction<"receive-pack"> = async (request, tmp) => {
  const { gitDir, header, known } = request;
  const [sampleId = ""] = header.commits;
  const mirror = openMirror(gitDir, sampleId);
  const quarantine = join(dirname(gitDir), "quarantine");
  const packDir = join(quarantine, "pack");
  rmSync(quarantine, { recursive: true, force: true });
  mkdirSync(packDir, { recursive: true });
  try {
    const ended = readShallowBoundary(gitDir);
    const mayEnd = [...new Set([...ended, ...(header.shallow ?? [])])];
    const folders = { objects: quarantine, alternates: [join(gitDir, "objects")] };
    const git = makeGitDir(join(tmp, "shallow.git"), { sampleId, shallow: mayEnd }).with(folders);
    const hasObjects = await checkPack(git, packDir, request);
    await checkCommits(git, request);
    const shallow = await findShallowCommits(makeGitDir(join(tmp, "whole.git"), { sampleId }).with(folders), mayEnd);
    // At no moment may the mirror have a commit whose missing parents are not accounted for.
    writeShallowFile(gitDir, [...ended, ...shallow]);
    if (hasObjects) movePack(packDir, join(gitDir, "objects", "pack"));
    writeShallowFile(gitDir, shallow);
    if (header.submodule !== undefined) return { shallow };
    await writeClientRefs(mirror, header, [...header.commits, ...known]);
    const [trees, resolved] = await Promise.all([
      header.shallow?.length ? listTrees(mirror, sampleId) : undefined,
      // The upload has succeeded by now. A task's own resolve step will report the failure.
      request.resolve && resolveRepository(request.resolve, tmp).catch(() => undefined),
    ]);
    return { shallow, trees, resolved };
  } finally {
    rmSync(quarantine, { recursive: true, force: true });
  }
};

/** A geometric repack keeps every object, reachable or not, and seldom rewrites the largest pack. */
export const repackMirror: StepFunction<"repack"> = async ({ gitDir }) => {
  await new Git({ gitDir }).text(["repack", "-q", "-d", "-n", "--geometric=2", "--no-write-bitmap-index"]);
  return {};
};
