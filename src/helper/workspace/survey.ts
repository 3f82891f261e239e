import { type BytePath, listIfPresent, lstatIfPresent, pathIn } from "../files.js";
import type { Git } from "../git/git.js";
import { type Entry, listTouched } from "../git/objects.js";
import { ignoreFlags } from "./ignore.js";
import type { Omission, Reason } from "./left-out.js";
import { type RunDir, readFileless } from "./run-dir.js";
import type { SetupFiles } from "./setup-files.js";
import { allow, MAX_PATH_BYTES } from "./sweep.js";
import { foldersOf, surveySubmodules } from "./view.js";

/** How the workspace differs from its checkout, going by file times and sizes alone. */
export interface Survey {
  /** As checked out: the files that were touched, the submodules and the absent files. */
  base: Map<BytePath, Entry>;
  deleted: BytePath[];
  /** New, or perhaps changed. */
  candidates: BytePath[];
  omissions: Omission[];
}

/** Submodules and absent files stay as they are in the base. */
class FixedEntries {
  readonly #entries = new Map<BytePath, Reason>();
  readonly #folders = new Map<BytePath, Reason>();

  constructor(fileless: Iterable<Entry>) {
    for (const { path, absent } of fileless) {
      const reason = absent ? "not_checked_out" : "in_submodule";
      this.#entries.set(path, reason);
      for (const folder of foldersOf(path)) this.#folders.set(folder, reason);
    }
  }

  /** Why a file cannot be added here, if it would displace one of them. */
  conflict(path: BytePath): Reason | undefined {
    if (this.#entries.size === 0) return undefined;
    return this.#folders.get(path) ?? [path, ...foldersOf(path)].map((at) => this.#entries.get(at)).find(Boolean);
  }

  /** Those in whose place something was written, which git would not mention. */
  overwritten(workspace: string): Omission[] {
    return [...this.#entries]
      .filter(([path]) => holdsSomething(workspace, path))
      .map(([path, reason]) => ({ path, reason }));
  }
}

function holdsSomething(workspace: string, path: BytePath): boolean {
  if (!foldersOf(path).every((folder) => lstatIfPresent(pathIn(workspace, folder))?.isDirectory())) return false;
  const stats = lstatIfPresent(pathIn(workspace, path));
  return stats !== undefined && (!stats.isDirectory() || listIfPresent(pathIn(workspace, path)).length > 0);
}

/** Ignored folders in the place of a tracked file. Git lists no name that its index has. */
function ignoredInPlace(workspace: string, deleted: BytePath[], listed: BytePath[]): BytePath[] {
  const known = new Set(listed.flatMap(foldersOf));
  return deleted.filter((path) => !known.has(path) && holdsSomething(workspace, path)).map((path) => `${path}/`);
}

export async function survey(git: Git, run: RunDir, maxFileBytes: number, setup: SetupFiles): Promise<Survey> {
  const fileless = readFileless(run);
  const touched = await listTouched(git);
  const ignoring = await ignoreFlags(git, [...touched.values()], run.scratch);
  const others = ["ls-files", "--others", "-z", ...ignoring];
  const holdsAnything = (path: BytePath): boolean =>
    !path.endsWith("/") || path.length > MAX_PATH_BYTES || listIfPresent(pathIn(run.workspace, path)).length > 0;
  const [submodules, added, ignored] = await Promise.all([
    surveySubmodules(git, run, fileless, ignoring),
    git.records(others),
    git.records([...others, "--ignored", "--directory"]).then((paths) => paths.filter(holdsAnything)),
  ]);
  const fixed = new FixedEntries(fileless.values());
  const omissions = [
    ...fixed.overwritten(run.workspace).filter(({ path }) => !submodules.filled.has(path)),
    ...submodules.omissions.filter(({ path }) => !setup.has(path)),
  ];
  const deleted: BytePath[] = [];
  const candidates: BytePath[] = [];
  const [rewritten, own]: [BytePath[], BytePath[]] = [[], []];
  for (const path of added.filter((each) => !setup.isInOwnFolder(each))) (setup.has(path) ? rewritten : own).push(path);
  for (const path of rewritten) omissions.push({ path, reason: "from_setup" });
  for (const path of [...touched.keys(), ...own]) {
    if (path.length > MAX_PATH_BYTES) continue;
    const conflict = fixed.conflict(path);
    const file = pathIn(run.workspace, path);
    const stats = touched.get(path)?.status === "D" ? undefined : lstatIfPresent(file);
    if (!stats || stats.isDirectory()) {
      if (!conflict) deleted.push(path);
    } else if (conflict || stats.size > maxFileBytes) {
      omissions.push({ path, reason: conflict ?? "too_large" });
    } else {
      if (stats.isFile()) allow(file, 0o400);
      candidates.push(path);
    }
  }
  for (const path of [...ignored, ...ignoredInPlace(run.workspace, deleted, [...added, ...ignored])]) {
    if (setup.has(path) || setup.isInOwnFolder(path)) continue;
    omissions.push({ path, reason: /(^|\/)\.claude(\/|$)/.test(path) ? "agent_config" : "ignored" });
  }
  return { base: new Map([...touched, ...fileless]), deleted, candidates, omissions };
}
