// What the benchmarks take from a repository's history.
import { git } from "../../../test/support/repos.js";
import { isCode, isManifest, isTest } from "./source-files.js";

const RECENT_COMMITS = 300;
const MAX_FILES = 12;

const pathsIn = (text) => text.split("\0").filter(Boolean);

const changedPaths = (repo, commit) =>
  pathsIn(git(repo, "diff", "--name-only", "--no-renames", "-z", `${commit}^`, commit));

/** The latest commits that have one parent, newest first. */
function recentCommits(repo) {
  const options = [`--max-count=${RECENT_COMMITS}`, "--min-parents=1", "--max-parents=1"];
  const log = git(repo, "log", ...options, "--format=%x01%H", "--name-only", "--no-renames", "-z");
  return log
    .split("\x01")
    .slice(1)
    .map((entry) => {
      const [commit, ...paths] = pathsIn(entry.replace("\0\n", "\0"));
      return { commit, paths };
    });
}

/** Small recent commits that changed code and tests, and no manifest. */
export function commitsWithTests({ path, language }) {
  return recentCommits(path)
    .filter(({ paths }) => paths.length <= MAX_FILES && !paths.some(isManifest))
    .filter(({ paths }) => paths.some(isTest) && paths.some((file) => isCode(file, language)))
    .map(({ commit }) => commit);
}

/** Moves the scratch clone's branch to the commit's parent, and commits the commit's tests on it. */
export function commitOnlyTests(repo, commit) {
  git(repo, "reset", "--quiet", "--hard", `${commit}^`);
  const tests = changedPaths(repo, commit).filter(isTest);
  if (tests.length === 0) throw new Error(`${commit} changes no test.`);
  git(repo, "--literal-pathspecs", "restore", "--source", commit, "--staged", "--worktree", "--", ...tests);
  git(repo, "commit", "--quiet", "--message", "Add the tests");
}

/** The source file that recent commits changed most often. */
export function busiestSourceFile({ name, path, language }) {
  const counts = new Map();
  for (const file of recentCommits(path).flatMap(({ paths }) => paths)) counts.set(file, (counts.get(file) ?? 0) + 1);
  const sources = pathsIn(git(path, "ls-files", "-z")).filter((file) => isCode(file, language));
  if (sources.length === 0) throw new Error(`${name} has no ${language.name} source file.`);
  return sources.toSorted((a, b) => (counts.get(b) ?? 0) - (counts.get(a) ?? 0))[0];
}
