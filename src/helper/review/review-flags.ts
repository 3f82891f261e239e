import type { CollectedChanges } from "../../contract/internal/launcher-api.js";
import type { FlagCode } from "../../contract/public/review-flags.js";
import { type BytePath, printablePath } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import type { GitEntry } from "../git/plumbing-commands.js";
import {
  ABSENT_FILE_MODE,
  DIFF_TREE_ARGS,
  EXECUTABLE_MODE,
  type FileChange,
  listTreeChanges,
  SYMLINK_MODE,
} from "../git/tree-changes.js";
import { findCheckConfigChanges } from "./check-config/find-check-config-changes.js";
import { findCheckSettingsExtractor } from "./extract-check-settings.js";
import { isCheckConfigPath, isDependencyFile, isTestPath } from "./path-patterns.js";
import { hasBidiCharacters, scanPatch } from "./scan-patch.js";

const MAX_PATHS = 20;
const MAX_MANIFESTS = 50;
const MAX_MANIFEST_BYTES = 1 << 20;

/** The paths that raised each flag. */
export type FlaggedPaths = { [Code in FlagCode]?: BytePath[] };

function flagChangesByPathAndMode(changes: FileChange[]): FlaggedPaths {
  const old = changes.filter(({ before }) => before.mode !== ABSENT_FILE_MODE);
  const present = changes.filter(({ after }) => after.mode !== ABSENT_FILE_MODE);
  const touched = changes.flatMap(({ before, after }) => [before.path, after.path]);
  const pathsWhere = (test: (change: FileChange) => boolean | undefined): BytePath[] =>
    present.filter(test).map(({ after }) => after.path);
  const tests = old.filter(({ before }) => isTestPath(before.path));
  const isStillTest = ({ after }: FileChange): boolean => after.mode !== ABSENT_FILE_MODE && isTestPath(after.path);
  return {
    // A rename counts too, since a runner may no longer find the file.
    tests_edited: tests.filter(isStillTest).map(({ before }) => before.path),
    tests_deleted: tests.filter((change) => !isStillTest(change)).map(({ before }) => before.path),
    check_config_changed: touched.filter(isCheckConfigPath),
    dependencies_changed: touched.filter(isDependencyFile),
    new_executable: pathsWhere(({ before, after }) => after.mode === EXECUTABLE_MODE && before.mode !== after.mode),
    new_symlink: pathsWhere(({ after }) => after.mode === SYMLINK_MODE),
    new_binary: pathsWhere(({ before, after, binary }) => binary && before.id !== after.id),
    direction_characters: pathsWhere(
      ({ before, after }) =>
        (before.mode === ABSENT_FILE_MODE || before.path !== after.path) && hasBidiCharacters(after.path),
    ),
  };
}

/** The manifests whose settings for checks changed. One that is not read in full counts as changed. */
async function findChangedSettings(git: Git, changes: FileChange[]): Promise<BytePath[]> {
  const readText = async ({ mode, id }: GitEntry): Promise<string | undefined> => {
    if (mode === ABSENT_FILE_MODE) return "";
    if (!mode.startsWith("100")) return undefined;
    const { stdout, truncated } = await git.readAtMost(["cat-file", "blob", id], MAX_MANIFEST_BYTES);
    return truncated ? undefined : stdout.toString("latin1");
  };
  const changed: BytePath[] = [];
  let count = 0;
  for (const { before, after } of changes) {
    const extract = findCheckSettingsExtractor(before.path) ?? findCheckSettingsExtractor(after.path);
    if (!extract) continue;
    const comparable = count++ < MAX_MANIFESTS && before.path === after.path;
    const [was, is] = comparable ? await Promise.all([readText(before), readText(after)]) : [];
    if (was === undefined || is === undefined || extract(was) !== extract(is)) changed.push(after.path);
  }
  return changed;
}

/** Finds the changes that a reviewer should look at. As for `makePatch`, `git` must have no work tree or index. */
export async function findReviewFlags(git: Git, from: string, to: string, checks?: string): Promise<FlaggedPaths> {
  const [changes, checkChanges, scan] = await Promise.all([
    listTreeChanges(git, from, to, "--find-renames", "--numstat"),
    findCheckConfigChanges(git, from, to, checks),
    scanPatch(git.stream([...DIFF_TREE_ARGS, "--unified=0", "--irreversible-delete", from, to])),
  ]);
  const byName = flagChangesByPathAndMode(changes);
  const unread = changes
    .filter(({ before, after, binary }) => after.mode !== ABSENT_FILE_MODE && before.id !== after.id && !binary)
    .map(({ after }) => after.path)
    .filter((path) => scan.finished && !scan.finished.has(path));
  return {
    ...byName,
    check_config_changed: [
      ...(byName.check_config_changed ?? []),
      ...(await findChangedSettings(git, changes)),
      ...checkChanges.map(({ after }) => after.path),
      ...(checks ? scan.runnerHooks : []),
    ],
    direction_characters: [...(byName.direction_characters ?? []), ...scan.bidiCharacters],
    possible_secret: [...scan.secrets],
    not_scanned: [...scan.overlong, ...unread],
  };
}

export function countPathsPerFlag(flagged: FlaggedPaths): CollectedChanges["flags"] {
  return Object.entries(flagged).flatMap(([code, found]) => {
    const paths = [...new Set(found)].sort();
    if (paths.length === 0) return [];
    return { code: code as FlagCode, count: paths.length, paths: paths.slice(0, MAX_PATHS).map(printablePath) };
  });
}
