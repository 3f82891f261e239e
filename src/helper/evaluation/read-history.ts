import { join } from "node:path";
import type { HistoryCommit } from "../../contract/internal/git-history-api.js";
import { latin1ToUtf8 } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { openGitOnRepositoryObjects, readShallowBoundary } from "../repository/commit-history.js";
import { recheckRepository } from "../repository/open-repository.js";
import { isDocsPath, isTestPath } from "../review/path-patterns.js";
import type { StepFunction } from "../step-types.js";

const MAX_MESSAGE_BYTES = 8000;
const MAX_TEST_PATCH_BYTES = 16_000;
const MAX_LISTED_FILES = 100;
const DIFF = ["diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"];

async function readChanges(git: Git, parent: string, commit: string): Promise<Partial<HistoryCommit>> {
  const files = (await git.records([...DIFF, "-z", "--numstat", parent, commit])).map((record) => {
    const [added, removed, ...name] = record.split("\t");
    return { path: latin1ToUtf8(name.join("\t")), lines: Number(added) + Number(removed) || 0 };
  });
  const tests = files.map(({ path }) => path).filter(isTestPath);
  const code = files.filter(({ path }) => !isTestPath(path) && !isDocsPath(path));
  const listed = code.length > 0 && tests.length <= MAX_LISTED_FILES ? tests : [];
  const patchArgs = [...DIFF, "--unified=0", parent, commit, "--", ...listed];
  return {
    test_files: listed,
    test_file_count: tests.length,
    code_files: code.length,
    code_lines: code.reduce((sum, { lines }) => sum + lines, 0),
    test_patch: listed.length > 0 ? (await git.readAtMost(patchArgs, MAX_TEST_PATCH_BYTES)).stdout.toString() : "",
  };
}

async function readCommit(git: Git, commit: string, parent: string | undefined): Promise<HistoryCommit> {
  const show = ["log", "-1", "--encoding=UTF-8"];
  const [message, date, changes] = await Promise.all([
    git.readAtMost([...show, "--format=%B", commit], MAX_MESSAGE_BYTES),
    parent && git.text([...show, "--format=%ct", parent]),
    // A partial clone may lack the files of an old commit, which then counts as having no parent.
    parent && readChanges(git, parent, commit).catch(() => undefined),
  ]);
  return {
    ...{ commit, message: message.stdout.toString() },
    ...{ test_files: [], test_file_count: 0, code_files: 0, code_lines: 0, test_patch: "" },
    ...(parent && changes && { ...changes, parent: { commit: parent, date: Number(date) } }),
  };
}

/** One page of the commits that are not merges, newest first. */
export const readHistory: StepFunction<"read-history"> = async (request, tmp) => {
  const { head, skip, count } = request;
  const { common_dir } = recheckRepository(request);
  const objects = openGitOnRepositoryObjects(
    common_dir,
    join(tmp, "history.git"),
    head,
    readShallowBoundary(common_dir),
  );
  const git = objects.with({ env: { GIT_LITERAL_PATHSPECS: "1" } });
  const walk = await git.lines([
    "rev-list",
    "--no-merges",
    "--parents",
    `--skip=${skip}`,
    `--max-count=${count}`,
    head,
  ]);
  const commits: HistoryCommit[] = [];
  for (const [commit = "", parent] of walk.map((line) => line.split(" "))) {
    commits.push(await readCommit(git, commit, parent));
  }
  return { commits };
};
