import { chmodSync, lstatSync, mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { retry } from "../../util/retry.js";
import { makeGitDir } from "../git/git-dir.js";
import { type Git, joinWithNewlines } from "../git/git-runner.js";
import { formatPackedRef } from "../git/packed-refs.js";
import {
  GITLINK_MODE,
  type GitEntry,
  listReachableObjects,
  listTreeFiles,
  packObjectsInto,
  readObjectInfo,
} from "../git/plumbing-commands.js";
import { StepError } from "../step-error.js";
import type { AllowedFolder, LfsBlobsByPointer, StepFunction, StepRequest, StepResult } from "../step-types.js";
import {
  dropBlobsOverSizeLimit,
  HISTORY_DEPTHS_TO_TRY,
  isDeeperThanEarlierCopy,
  listHistoryObjects,
  openGitOnRepositoryObjects,
  readShallowHistory,
} from "./commit-history.js";
import { recheckRepository } from "./open-repository.js";
import { filterRefsByCommits, listObjectsForRefs, listUserRefsWithDigest } from "./snapshot-refs.js";
import { type CommitInRepository, copyLfsFiles, findSubmodule } from "./snapshot-submodules-and-lfs.js";

const WARNINGS = {
  missing_files:
    "This partial clone lacks some of the commit's files; the task does not see them, and they stay as they are.",
  submodules: "The folders of some submodules are empty in the workspace; git submodule update --init fetches them.",
  lfs: "Some Git LFS files are only pointers in the workspace; git lfs pull fetches them.",
  filters: "The repository uses a clean/smudge filter; the workspace has those files as they are stored.",
};

const LFS_NOT_MIRRORED =
  "Git LFS files are only pointers in the workspace, since a mirror does not hold their content.";

const SUBMODULES_NOT_FETCHED = "The folders of the submodules that could not be fetched are empty in the workspace.";

interface CopyState {
  roots: AllowedFolder[];
  tmp: string;
  into: string;
  /** Reads only the conversation's object stores, not the repository. */
  store: Git;
  /** The objects that those stores hold so far. */
  copied: Set<string>;
  lfs: LfsBlobsByPointer;
  submodules: Set<string>;
  warningCodes: Set<string>;
}

async function listFilterNames(git: Git, entries: GitEntry[]): Promise<string[]> {
  const ids = entries.filter(({ path }) => /(^|\/)\.gitattributes$/.test(path)).map(({ id }) => id);
  if (ids.length === 0) return [];
  const rules = await git.text(["cat-file", "--batch"], joinWithNewlines(ids));
  return [...rules.matchAll(/^[^#\n]*[ \t]filter=(\S+)/gm)].map(([, name = ""]) => name);
}

/** Copies a commit's files, and `history` with them. */
async function copyCommit(state: CopyState, source: CommitInRepository, history: string[]): Promise<void> {
  const { store, copied, warningCodes, submodules } = state;
  const { git, commit } = source;
  const [{ present, missing }, entries] = await Promise.all([
    listReachableObjects(git, [commit], "--no-walk"),
    listTreeFiles(git, commit),
  ]);
  const lacking = [...new Set([...present, ...history])].filter((id) => !copied.has(id));
  const [filters] = await Promise.all([
    listFilterNames(git, entries),
    lacking.length > 0 && packObjectsInto(state.into, git, lacking),
  ]);
  for (const id of lacking) copied.add(id);
  if (missing.length > 0) warningCodes.add("missing_files");
  if (filters.some((name) => name !== "lfs")) warningCodes.add("filters");
  if (filters.includes("lfs") && (await copyLfsFiles(source, entries, store, state.lfs))) warningCodes.add("lfs");

  const links = entries.filter(({ mode }) => mode === GITLINK_MODE);
  for (const link of links) {
    if (submodules.has(link.id)) continue;
    const found = await findSubmodule(state.roots, source, link, join(state.tmp, `${link.id}.git`));
    // A damaged submodule is skipped, and the rest is still copied.
    if (found && (await listTreeFiles(found.git, link.id).catch(() => undefined))) {
      submodules.add(link.id);
      await copyCommit(state, found, []);
    }
  }
  const linked = links.map(({ id }) => id);
  if ((await readObjectInfo(store, linked)).length < linked.length) warningCodes.add("submodules");
}

async function copyToDepth(
  request: StepRequest<"snapshot">,
  depth: number,
  tmp: string,
): Promise<StepResult<"snapshot">> {
  const { roots, repository, commit, into, cached } = request;
  const { common_dir } = recheckRepository(request);
  const [history, listing] = await Promise.all([
    readShallowHistory(common_dir, commit, depth, tmp),
    listUserRefsWithDigest(common_dir, commit, tmp),
  ]);
  const { commits, shallow } = history;
  const used =
    cached && commits.has(cached.commit) && !isDeeperThanEarlierCopy(history, cached.shallow) ? cached : undefined;
  const git = openGitOnRepositoryObjects(common_dir, join(tmp, "copy.git"), commit, shallow);
  const alternates = used ? [used.objects] : [];
  const store = makeGitDir(join(tmp, "store.git"), { sampleId: commit }).with({ objects: into, alternates });
  const [listed, refs, copied] = await Promise.all([
    listHistoryObjects(git, commit, used?.commit),
    filterRefsByCommits(git, listing.refs, commits),
    store
      .lines(["cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"])
      .then((ids) => new Set(ids)),
  ]);
  const oldObjects = listed.filter((id) => !commits.has(id) && !copied.has(id));
  const [older, ofRefs] = await Promise.all([
    dropBlobsOverSizeLimit(git, oldObjects),
    listObjectsForRefs(git, refs, commit, copied),
  ]);
  const lfs = { ...used?.lfs };
  const state: CopyState = { roots, tmp, into, store, copied, lfs, submodules: new Set(), warningCodes: new Set() };
  await copyCommit(state, { folders: repository, git, commit }, [...commits, ...older, ...ofRefs]);
  // The launcher shares packs by hard links, and Linux lets it link only a file that it may write.
  for (const name of readdirSync(join(into, "pack"))) {
    if (lstatSync(join(into, "pack", name)).uid === process.getuid?.()) chmodSync(join(into, "pack", name), 0o666);
  }
  const messages = {
    ...WARNINGS,
    ...(repository.mirror && { lfs: LFS_NOT_MIRRORED }),
    ...(repository.mirror?.source === "url" && { submodules: SUBMODULES_NOT_FETCHED }),
  };
  const warnings = Object.entries(messages).map(([code, message]) => ({ code, message }));
  return {
    warnings: warnings.filter(({ code }) => state.warningCodes.has(code)),
    shallow,
    lfs,
    refs: { packed: refs.map(formatPackedRef).join(""), abbrev: listing.abbrev },
    refsDigest: listing.digest,
    usedCache: used !== undefined,
  };
}

/**
 * Copies one commit with its history, the tags and branches in that, its submodules and its LFS files. Nothing else of
 * the repository can then be read from a sandbox: the cached copy is used only if the commit descends from it.
 */
export const snapshotCommit: StepFunction<"snapshot"> = (request, tmp) => {
  const depths = [...HISTORY_DEPTHS_TO_TRY];
  return retry(() => copyToDepth(request, depths.shift() ?? 1, mkdtempSync(join(tmp, "try-"))), {
    // A StepError, such as a refusal or a full disk, has nothing to do with the history.
    delayMs: (error) => (error instanceof StepError || depths.length === 0 ? undefined : 0),
  });
};
