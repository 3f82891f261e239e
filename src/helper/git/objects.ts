import { join } from "node:path";
import type { BytePath } from "../files.js";
import { asLines, type Git, nulTerminated } from "./git.js";

export const GITLINK_MODE = "160000";

/** A file in a tree or an index. */
export interface Entry {
  path: BytePath;
  mode: string;
  id: string;
  /** In the commit but not checked out, because a partial clone lacks its content. */
  absent?: boolean;
}

export function treePath(record: string): BytePath {
  return record.slice(record.indexOf("\t") + 1);
}

/** One record of `ls-tree`. Cut by position, since splitting 50,000 of them takes longer than git does. */
export function treeEntry(record: string): Entry {
  const tab = record.indexOf("\t");
  return { path: treePath(record), mode: record.slice(0, 6), id: record.slice(record.indexOf(" ", 7) + 1, tab) };
}

export async function listTree(git: Git, tree: string, ...flags: string[]): Promise<Entry[]> {
  return (await git.records(["ls-tree", "-r", "-z", ...flags, tree])).map(treeEntry);
}

export async function listIndex(git: Git): Promise<Map<BytePath, Entry>> {
  const entries = new Map<BytePath, Entry>();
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
  if (paths.length > 0) await git.text(["update-index", ...flags, "-z", "--stdin"], nulTerminated(paths));
}

/** Puts entries into the index without looking at any file. Mode 0 removes one. */
export async function setEntries(git: Git, entries: Entry[]): Promise<void> {
  const records = entries.map(({ mode, id, path }) => `${mode} ${id}\t${path}`);
  if (records.length > 0) await git.text(["update-index", "-z", "--index-info"], nulTerminated(records));
}

/** The objects that these revisions need, as those that are here and those that are not. `--quiet` lists only the latter. */
export async function listObjects(
  git: Git,
  revisions: string[],
  ...flags: string[]
): Promise<{ present: string[]; missing: string[] }> {
  const args = ["rev-list", "--objects", "--no-object-names", "--missing=print", ...flags, "--stdin"];
  const ids = await git.lines(args, asLines(revisions));
  return {
    present: ids.filter((id) => !id.startsWith("?")),
    missing: ids.filter((id) => id.startsWith("?")).map((id) => id.slice(1)),
  };
}

interface Description {
  id: string;
  type: string;
  size: number;
  /** Compressed, and perhaps as a delta. */
  storedSize: number;
}

/** The type and size of those of these objects that are here. */
export async function describeObjects(git: Git, ids: string[]): Promise<Description[]> {
  const format = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)";
  const lines = ids.length > 0 ? await git.lines(["cat-file", format, "--buffer"], asLines(ids)) : [];
  return lines
    .map((line) => line.split(" "))
    .flatMap(([id = "", type = "", size, stored]) =>
      size ? [{ id, type, size: Number(size), storedSize: Number(stored) }] : [],
    );
}

/** The index's entry and the status letter of each file that differs from it, going by its times and size. */
export async function listTouched(git: Git): Promise<Map<BytePath, Entry & { status: string }>> {
  const records = await git.records(["diff-files", "--raw", "--no-abbrev", "--ignore-submodules=all", "-z"]);
  const touched = new Map<BytePath, Entry & { status: string }>();
  for (let at = 0; at < records.length; at += 2) {
    const [mode = "", , id = "", , status = ""] = records[at]?.slice(1).split(" ") ?? [];
    const path = records[at + 1] ?? "";
    touched.set(path, { path, mode, id, status });
  }
  return touched;
}

/** The name of the filter of each of these paths that has one. */
export async function filtersOf(git: Git, paths: BytePath[]): Promise<Map<BytePath, string>> {
  const records =
    paths.length > 0 ? await git.records(["check-attr", "-z", "--stdin", "filter"], nulTerminated(paths)) : [];
  const filters = paths.map((path, n): [BytePath, string] => [path, records[3 * n + 2] ?? "unset"]);
  return new Map(filters.filter(([, name]) => !["unspecified", "unset", "set"].includes(name)));
}

/** Adds one pack to a store. It appears whole or not at all, and searching for deltas is not worth its time. */
export async function packInto(store: string, git: Git, ids: string[]): Promise<void> {
  const alternates = [join(git.place.gitDir, "objects"), ...(git.place.alternates ?? [])];
  const writer = git.with({ objects: store, alternates });
  await writer.text(["pack-objects", "-q", "--window=0", join(store, "pack/pack")], asLines(ids));
}
