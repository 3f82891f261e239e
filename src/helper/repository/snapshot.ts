import { chmodSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { asLines, type Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { describeObjects, type Entry, GITLINK_MODE, listObjects, listTree, packInto } from "../git/objects.js";
import type { LfsFiles, Root, StepRequest, StepResult } from "../protocol.js";
import { findBoundary, readObjectsOf, trimHistory } from "./history.js";
import { copyLfsFiles } from "./lfs.js";
import { gitIn, reopen } from "./open.js";
import { findSubmodule, type Source } from "./submodules.js";

const WARNINGS = {
  missing_files:
    "This partial clone lacks some of the commit's files; the task does not see them, and they stay as they are.",
  submodules: "The folders of some submodules are empty in the workspace; git submodule update --init fetches them.",
  lfs: "Some Git LFS files are only pointers in the workspace; git lfs pull fetches them.",
  filters: "The repository uses a clean/smudge filter; the workspace has those files as they are stored.",
};

interface Copying {
  roots: Root[];
  tmp: string;
  into: string;
  /** Sees what the conversation will have, and nothing of the repository. */
  store: Git;
  lfs: LfsFiles;
  submodules: Set<string>;
  gaps: Set<string>;
}

async function filtersIn(git: Git, entries: Entry[]): Promise<string[]> {
  const ids = entries.filter(({ path }) => /(^|\/)\.gitattributes$/.test(path)).map(({ id }) => id);
  if (ids.length === 0) return [];
  const rules = await git.text(["cat-file", "--batch"], asLines(ids));
  return [...rules.matchAll(/^[^#\n]*[ \t]filter=(\S+)/gm)].map(([, name = ""]) => name);
}

async function copyCommit(copying: Copying, source: Source): Promise<void> {
  const { store, gaps, submodules } = copying;
  const { git, commit } = source;
  const [{ present, missing }, entries, held] = await Promise.all([
    listObjects(git, [commit]),
    listTree(git, commit),
    store
      .lines(["cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"])
      .then((ids) => new Set(ids)),
  ]);
  const current = new Set(entries.map(({ id }) => id));
  const older = present.filter((id) => !current.has(id));
  const [history, filters] = await Promise.all([trimHistory(git, older), filtersIn(git, entries)]);
  const lacking = [...history, ...present.filter((id) => current.has(id))].filter((id) => !held.has(id));
  if (lacking.length > 0) await packInto(copying.into, git, lacking);
  if (missing.some((id) => current.has(id))) gaps.add("missing_files");
  if (filters.some((name) => name !== "lfs")) gaps.add("filters");
  if (filters.includes("lfs") && (await copyLfsFiles(source, entries, store, copying.lfs))) gaps.add("lfs");

  const links = entries.filter(({ mode }) => mode === GITLINK_MODE);
  for (const link of links) {
    if (submodules.has(link.id)) continue;
    const found = await findSubmodule(copying.roots, source, link, join(copying.tmp, `${link.id}.git`));
    // A damaged submodule costs only its own files.
    if (found && (await listTree(found.git, link.id).catch(() => undefined))) {
      submodules.add(link.id);
      await copyCommit(copying, found);
    }
  }
  const linked = links.map(({ id }) => id);
  if ((await describeObjects(store, linked)).length < linked.length) gaps.add("submodules");
}

/**
 * Copies one commit with its recent history, submodules and LFS files. Nothing else of the repository can then be read
 * from a sandbox: the cached copy is used only if the commit descends from it.
 */
export async function snapshot(request: StepRequest<"snapshot">, tmp: string): Promise<StepResult<"snapshot">> {
  const { roots, repository, commit, into, cached } = request;
  const { common_dir } = reopen(request);
  const [shallow, descends] = await Promise.all([
    findBoundary(common_dir, commit, tmp),
    cached && gitIn(common_dir, tmp).attempt(["merge-base", "--is-ancestor", cached.commit, commit]),
  ]);
  const used = descends?.ok ? cached : undefined;
  const store = makeGitDir(join(tmp, "store.git"), { like: commit }).with({
    objects: into,
    alternates: used ? [used.objects] : [],
  });
  const copying: Copying = { roots, tmp, into, store, lfs: { ...used?.lfs }, submodules: new Set(), gaps: new Set() };
  await copyCommit(copying, {
    place: repository,
    git: readObjectsOf(common_dir, join(tmp, "copy.git"), commit, shallow),
    commit,
  });
  // The launcher shares packs by hard links, which the kernel allows only to one who could write the file.
  for (const name of readdirSync(join(into, "pack"))) {
    if (lstatSync(join(into, "pack", name)).uid === process.getuid?.()) chmodSync(join(into, "pack", name), 0o666);
  }
  const warnings = Object.entries(WARNINGS).map(([code, message]) => ({ code, message }));
  return {
    warnings: warnings.filter(({ code }) => copying.gaps.has(code)),
    shallow,
    lfs: copying.lfs,
    usedCache: used !== undefined,
  };
}
