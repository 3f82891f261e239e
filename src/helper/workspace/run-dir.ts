import { copyFileSync, existsSync, mkdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { BytePath } from "../files.js";
import type { Entry } from "../git/objects.js";
import { removeTrees, run as runProgram } from "../program.js";
import { WORKSPACE_FOLDER } from "../step-types.js";

/** What lies in a run's folder. All but `workspace` is out of the agent's reach. */
export interface RunDir {
  workspace: string;
  /** The index as checked out. Never written again, so that collection can be repeated. */
  index: string;
  /** The same for the files of submodules, if there are any. */
  submoduleIndex: string;
  /** The index's submodules and absent files, if there are any. Finding them there would mean listing all of it. */
  fileless: string;
  /** There if many files may be from the index's own second. */
  unsettled: string;
  /** What the sweep has removed. */
  swept: string;
  /** Emptied by each step that uses it. On disk, since it can grow as large as the changes. */
  scratch: string;
}

export function runDirOf(dir: string): RunDir {
  return {
    workspace: join(dir, WORKSPACE_FOLDER),
    index: join(dir, "index"),
    submoduleIndex: join(dir, "submodule-index"),
    fileless: join(dir, "fileless"),
    unsettled: join(dir, "unsettled"),
    swept: join(dir, "swept"),
    scratch: join(dir, "scratch"),
  };
}

export function writeFileless(run: RunDir, entries: Entry[]): void {
  if (entries.length > 0) writeFileSync(run.fileless, JSON.stringify(entries));
}

export function readFileless(run: RunDir): Map<BytePath, Entry> {
  const entries: Entry[] = existsSync(run.fileless) ? JSON.parse(readFileSync(run.fileless, "utf8")) : [];
  return new Map(entries.map((entry) => [entry.path, entry]));
}

export async function emptyScratch({ scratch }: RunDir): Promise<void> {
  if (existsSync(scratch)) {
    // It holds folders of the agent's, with whatever modes they were given.
    await runProgram(["chmod", "-R", "u+rwx", scratch]);
    await removeTrees(scratch);
  }
  mkdirSync(scratch);
}

/** Git rereads files as new as the index. A copy with a later time would miss an edit made in that second, unless it has `settled`. */
export function copyIndex(from: string, to: string, settled = false): void {
  const seconds = Math.floor(statSync(from).mtimeMs / 1000) + Number(settled);
  copyFileSync(from, to);
  utimesSync(to, seconds, seconds);
}
