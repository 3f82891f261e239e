import type { BytePath } from "../files.js";
import type { Git } from "../git/git.js";
import { describeObjects } from "../git/objects.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { foldersOf } from "../workspace/view.js";
import { mergesCleanly, openForMerging } from "./merge.js";
import { reopen } from "./open.js";

/** Where a commit could collide with another. */
interface Footprint {
  /** The changed files, and the folders that are gone, since git moves new files after a renamed folder. */
  paths: Set<BytePath>;
  /** The folders above those. */
  folders: Set<BytePath>;
}

/** Commit by commit, since one may undo what another did after the point where a pair of branches parts. */
async function footprintOf(git: Git, base: string, commit: string): Promise<Footprint> {
  const records = await git.records([
    "log",
    "--format=",
    "--raw",
    "-z",
    "-t",
    "-m",
    "--no-renames",
    `${base}..${commit}`,
  ]);
  const paths = records.filter((_, n) => n % 2 === 1 && !/:\d+ 040000 /.test(records[n - 1] ?? ""));
  return { paths: new Set(paths), folders: new Set(paths.flatMap(foldersOf)) };
}

function reaches({ paths }: Footprint, other: Footprint): boolean {
  for (const path of paths) if (other.paths.has(path) || other.folders.has(path)) return true;
  return false;
}

/** A tree merge for each pair would take minutes, so only those that changed the same places get one. */
export async function findConflicts(
  request: StepRequest<"find-conflicts">,
  tmp: string,
): Promise<StepResult<"find-conflicts">> {
  const { commits } = request;
  const git = openForMerging(reopen(request), commits[0] ?? "", tmp);
  const objects = await describeObjects(git, [...new Set(commits)]);
  const present = objects.filter(({ type }) => type === "commit").map(({ id }) => id);
  if (present.length < 2) return { pairs: [] };

  const base = await git.text(["merge-base", "--octopus", ...present]).catch(() => undefined);
  const footprints = new Map<string, Footprint | undefined>();
  for (const commit of present) {
    footprints.set(commit, base ? await footprintOf(git, base, commit).catch(() => undefined) : undefined);
  }
  const mayConflict = (ours: string, theirs: string): boolean => {
    if (ours === theirs || !footprints.has(ours) || !footprints.has(theirs)) return false;
    const [a, b] = [footprints.get(ours), footprints.get(theirs)];
    return !a || !b || reaches(a, b) || reaches(b, a);
  };
  const pairs: [number, number][] = [];
  for (const [i, ours] of commits.entries()) {
    for (const [j, theirs] of commits.entries()) {
      if (i < j && mayConflict(ours, theirs) && (await mergesCleanly(git, ours, theirs)) === false) pairs.push([i, j]);
    }
  }
  return { pairs };
}
