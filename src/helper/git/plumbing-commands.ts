import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type BytePath, latin1ToUtf8 } from "../fs-and-paths.js";
import { type Git, joinWithNewlines } from "./git-runner.js";

export const GITLINK_MODE = "160000";

/** A file in a tree or an index. */
export interface GitEntry {
  path: BytePath;
  mode: string;
  id: string;
  /** In the commit but not checked out, because a partial clone lacks its content. */
  absent?: boolean;
}

export function entryPaths(entries: GitEntry[]): BytePath[] {
  return entries.map(({ path }) => path);
}

export function utf8Path({ path }: GitEntry): string {
  return latin1ToUtf8(path);
}

export function parseTreeRecordPath(record: string): BytePath {
  return record.slice(record.indexOf("\t") + 1);
}

/** Parses one record of `ls-tree`. It slices by position, since splitting 50,000 records takes longer than git does. */
export function parseTreeRecord(record: string): GitEntry {
  const id = record.slice(record.indexOf(" ", 7) + 1, record.indexOf("\t"));
  return { path: parseTreeRecordPath(record), mode: record.slice(0, 6), id };
}

export async function listTreeFiles(git: Git, tree: string, ...flags: string[]): Promise<GitEntry[]> {
  return (await git.records(["ls-tree", "-r", "-z", ...flags, tree])).map(parseTreeRecord);
}

export async function listIndexEntries(git: Git): Promise<Map<BytePath, GitEntry>> {
  const entries = new Map<BytePath, GitEntry>();
  for (const record of await git.records(["ls-files", "--stage", "-t", "-z"])) {
    const tab = record.indexOf("\t");
    const path = record.slice(tab + 1);
    const [tag, mode = "", id = ""] = record.slice(0, tab).split(" ");
    entries.set(path, { path, mode, id, absent: tag === "S" });
  }
  return entries;
}

/** Runs `update-index` on these paths. It skips a name that git never stores. */
export async function updateIndex(git: Git, flags: string[], paths: BytePath[]): Promise<void> {
  await git.records(["update-index", ...flags, "-z", "--stdin"], paths);
}

/** Puts entries into the index without looking at any file. Mode 0 removes one. */
export async function setIndexEntries(git: Git, entries: GitEntry[]): Promise<void> {
  const records = entries.map(({ mode, id, path }) => `${mode} ${id}\t${path}`);
  await git.records(["update-index", "-z", "--index-info"], records);
}

/** The objects that these revisions need. With `--quiet`, only the missing ones are listed. */
export async function listReachableObjects(
  git: Git,
  revisions: string[],
  ...flags: string[]
): Promise<{ present: string[]; missing: string[] }> {
  const args = ["rev-list", "--objects", "--no-object-names", "--missing=print", ...flags, "--stdin"];
  const ids = await git.lines(args, revisions);
  return {
    present: ids.filter((id) => !id.startsWith("?")),
    missing: ids.filter((id) => id.startsWith("?")).map((id) => id.slice(1)),
  };
}

interface ObjectInfo {
  id: string;
  type: string;
  size: number;
  /** Compressed, and perhaps as a delta. */
  storedSize: number;
}

/** Objects that are missing are left out. */
export async function readObjectInfo(git: Git, ids: string[]): Promise<ObjectInfo[]> {
  const format = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)";
  return (await git.lines(["cat-file", format, "--buffer"], ids))
    .map((line) => line.split(" "))
    .flatMap(([id = "", type = "", size, stored]) =>
      size ? [{ id, type, size: Number(size), storedSize: Number(stored) }] : [],
    );
}

/** Those of these ids that are commits which `git` has. */
export async function filterExistingCommits(git: Git, ids: string[]): Promise<string[]> {
  const objects = await readObjectInfo(git, [...new Set(ids)]);
  return objects.filter(({ type }) => type === "commit").map(({ id }) => id);
}

/** The index's entry and the status letter of each file that differs from it, going by its times and size. */
export async function listModifiedFiles(git: Git): Promise<Map<BytePath, GitEntry & { status: string }>> {
  const records = await git.records(["diff-files", "--raw", "--no-abbrev", "--ignore-submodules=all", "-z"]);
  const touched = new Map<BytePath, GitEntry & { status: string }>();
  for (let at = 0; at < records.length; at += 2) {
    const [mode = "", , id = "", , status = ""] = records[at]?.slice(1).split(" ") ?? [];
    const path = records[at + 1] ?? "";
    touched.set(path, { path, mode, id, status });
  }
  return touched;
}

/** The name of the filter of each of these paths that has one. */
export async function readFilterAttributes(git: Git, paths: BytePath[]): Promise<Map<BytePath, string>> {
  const records = await git.records(["check-attr", "-z", "--stdin", "filter"], paths);
  const filters = paths.map((path, n): [BytePath, string] => [path, records[3 * n + 2] ?? "unset"]);
  return new Map(filters.filter(([, name]) => !["unspecified", "unset", "set"].includes(name)));
}

/** Adds one pack to an object store, atomically. `--window=0` skips the search for deltas, which is not worth its time. */
export async function packObjectsInto(store: string, git: Git, ids: string[]): Promise<void> {
  const alternates = [store, join(git.options.gitDir, "objects"), ...(git.options.alternates ?? [])];
  // Git leaves an unfinished pack behind, which would keep a full disk full.
  const objects = mkdtempSync(join(store, "pack/tmp-"));
  try {
    const writer = git.with({ objects, alternates });
    await writer.text(["pack-objects", "-q", "--window=0", join(store, "pack/pack")], joinWithNewlines(ids));
  } finally {
    rmSync(objects, { recursive: true, force: true });
  }
}

/** A commit counts as its own ancestor. */
export async function isAncestor(git: Git, commit: string, of: string): Promise<boolean> {
  return commit === of || (await git.tryRun(["merge-base", "--is-ancestor", commit, of])).ok;
}
