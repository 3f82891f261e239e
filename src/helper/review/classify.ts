import type { FlagCode } from "../../contract/public/review-flags.js";
import type { BytePath } from "../files.js";
import { ABSENT_MODE, type Change, EXECUTABLE_MODE, SYMLINK_MODE } from "../git/changes.js";
import { isCheckConfig, isDependencyList, isTest } from "./paths.js";
import { hasDirectionCharacters } from "./text.js";

/** The paths that raised each flag. */
export type Findings = { [Code in FlagCode]?: BytePath[] };

/** What the names and modes of the changed files give away. */
export function classify(changes: Change[]): Findings {
  const old = changes.filter(({ before }) => before.mode !== ABSENT_MODE);
  const present = changes.filter(({ after }) => after.mode !== ABSENT_MODE);
  const touched = changes.flatMap(({ before, after }) => [before.path, after.path]);
  const pathsOf = (test: (change: Change) => boolean | undefined): BytePath[] =>
    present.filter(test).map(({ after }) => after.path);
  const tests = old.filter(({ before }) => isTest(before.path));
  const isStillTest = ({ after }: Change): boolean => after.mode !== ABSENT_MODE && isTest(after.path);
  return {
    // A rename counts too, since a runner may no longer find the file.
    tests_edited: tests.filter(isStillTest).map(({ before }) => before.path),
    tests_deleted: tests.filter((change) => !isStillTest(change)).map(({ before }) => before.path),
    check_config_changed: touched.filter(isCheckConfig),
    dependencies_changed: touched.filter(isDependencyList),
    new_executable: pathsOf(({ before, after }) => after.mode === EXECUTABLE_MODE && before.mode !== EXECUTABLE_MODE),
    new_symlink: pathsOf(({ after }) => after.mode === SYMLINK_MODE),
    new_binary: pathsOf(({ before, after, binary }) => binary && before.id !== after.id),
    direction_characters: pathsOf(
      ({ before, after }) =>
        (before.mode === ABSENT_MODE || before.path !== after.path) && hasDirectionCharacters(after.path),
    ),
  };
}
