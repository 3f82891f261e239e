import { chmodSync, lstatSync, mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { StepError } from "../errors.js";
import { asLines, type Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { describeObjects, type Entry, GITLINK_MODE, listObjects, listTree, packInto } from "../git/objects.js";
import { formatPackedRef } from "../git/packed-refs.js";
import type { AllowedFolder, LfsBlobsByPointer, StepRequest, StepResult } from "../step-types.js";
import { DEPTHS, goesPast, listHistory, readObjectsOf, trimOld, walkHistory } from "./history.js";
import { copyLfsFiles } from "./lfs.js";
import { reopen } from "./open.js";
import { listRefs, objectsOfRefs, refsInto } from "./refs.js";
import { findSubmodule, type Source } from "./submodules.js";

const WARNINGS = {
  missing_files:
    "This partial clone lacks some of the commit's files; the task does not see them, and they stay as they are.",
  submodules: "The folders of some submodules are empty in the workspace; git submodule update --init fetches them.",
  lfs: "Some Git LFS files are only pointers in the workspace; git lfs pull fetches them.",
  filters: "The repository uses a clean/smudge filter; the workspace has those files as they are stored.",
};

interface Copying {
  roots: AllowedFolder[];
  tmp: string;
  into: string;
  /** Sees what the conversation will have, and nothing of the repository. */
  store: Git;
  /** What the store has so far. */
  held: Set<string>;
  lfs: LfsBlobsByPointer;
  submodules: Set<string>;
  gaps: Set<string>;
}

async function filtersIn(git: Git, entries: Entry[]): Promise<string[]> {
  const ids = entries.filter(({ path }) => /(^|\/)\.gitattributes$/.test(path)).map(({ id }) => id);
  if (ids.length === 0) return [];
  const rules = await git.text(["cat-file", "--batch"], asLines(ids));
  return [...rules.matchAll(/^[^#\n]*[ \t]filter=(\S+)/gm)].map(([, name = ""]) => name);
}

/** Copies a commit's files, and `history` with them. */
async function copyCommit(copying: Copying, source: Source, history: string[]): Promise<void> {
  const { store, held, gaps, submodules } = copying;
  const { git, commit } = source;
  const [{ present, missing }, entries] = await Promise.all([
    listObjects(git, [commit], "--no-walk"),
    listTree(git, commit),
  ]);
  const lacking = [...new Set([...present, ...history])].filter((id) => !held.has(id));
  const [filters] = await Promise.all([
    filtersIn(git, entries),
    lacking.length > 0 && packInto(copying.into, git, lacking),
  ]);
  for (const id of lacking) held.add(id);
  if (missing.length > 0) gaps.add("missing_files");
  if (filters.some((name) => name !== "lfs")) gaps.add("filters");
  if (filters.includes("lfs") && (await copyLfsFiles(source, entries, store, copying.lfs))) gaps.add("lfs");

  const links = entries.filter(({ mode }) => mode === GITLINK_MODE);
  for (const link of links) {
    if (submodules.has(link.id)) continue;
    const found = await findSubmodule(copying.roots, source, link, join(copying.tmp, `${link.id}.git`));
    // A damaged submodule costs only its own files.
    if (found && (await listTree(found.git, link.id).catch(() => undefined))) {
      submodules.add(link.id);
      await copyCommit(copying, found, []);
    }
  }
  const linked = links.map(({ id }) => id);
  if ((await describeObjects(store, linked)).length < linked.length) gaps.add("submodules");
}

async function copyToDepth(
  request: StepRequest<"snapshot">,
  depth: number,
  tmp: string,
): Promise<StepResult<"snapshot">> {
  const { roots, repository, commit, into, cached } = request;
  const { common_dir } = reopen(request);
  const [history, listing] = await Promise.all([
    walkHistory(common_dir, commit, depth, tmp),
    listRefs(common_dir, commit, tmp),
  ]);
  const { commits, shallow } = history;
  const used = cached && commits.has(cached.commit) && !goesPast(history, cached.shallow) ? cached : undefined;
  const git = readObjectsOf(common_dir, join(tmp, "copy.git"), commit, shallow);
  const store = makeGitDir(join(tmp, "store.git"), { like: commit }).with({
    objects: into,
    alternates: used ? [used.objects] : [],
  });
  const [listed, refs, held] = await Promise.all([
    listHistory(git, commit, used?.commit),
    refsInto(git, listing.refs, commits),
    store
      .lines(["cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"])
      .then((ids) => new Set(ids)),
  ]);
  const [older, ofRefs] = await Promise.all([
    trimOld(
      git,
      listed.filter((id) => !commits.has(id) && !held.has(id)),
    ),
    objectsOfRefs(git, refs, commit, held),
  ]);
  const lfs = { ...used?.lfs };
  const copying: Copying = { roots, tmp, into, store, held, lfs, submodules: new Set(), gaps: new Set() };
  await copyCommit(copying, { place: repository, git, commit }, [...commits, ...older, ...ofRefs]);
  // The launcher shares packs by hard links, which the kernel allows only to one who could write the file.
  for (const name of readdirSync(join(into, "pack"))) {
    if (lstatSync(join(into, "pack", name)).uid === process.getuid?.()) chmodSync(join(into, "pack", name), 0o666);
  }
  const warnings = Object.entries(WARNINGS).map(([code, message]) => ({ code, message }));
  return {
    warnings: warnings.filter(({ code }) => copying.gaps.has(code)),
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
export async function snapshot(request: StepRequest<"snapshot">, tmp: string): Promise<StepResult<"snapshot">> {
  let failure: unknown;
  for (const depth of DEPTHS) {
    try {
      return await copyToDepth(request, depth, mkdtempSync(join(tmp, "try-")));
    } catch (error) {
      // A refusal or a full disk has nothing to do with the history.
      if (error instanceof StepError) throw error;
      failure = error;
    }
  }
  throw failure;
}
