import type { HistoryCallRequest, ResolvedEvaluationTask } from "../../contract/internal/git-history-api.js";
import type { Git } from "../git/git-runner.js";
import { isAncestor, listTreeFiles, utf8Path } from "../git/plumbing-commands.js";
import { listTreeChanges } from "../git/tree-changes.js";
import { compileGlob } from "../glob.js";
import { openUserRepository, recheckRepository } from "../repository/open-repository.js";
import { resolveCommitId } from "../repository/resolve-repository.js";
import { isTestPath } from "../review/path-patterns.js";
import type { StepFunction } from "../step-types.js";
import { hasSubmoduleOrLfsFile } from "./has-submodule-or-lfs-file.js";

const MAX_FILES = 1000;

/** Among the commit's files and those that it deleted. A name is taken as a glob only if no file has it. */
async function findMatches(git: Git, commit: string, name: string, changed: Set<string>): Promise<string[]> {
  const paths = new Set([...(await listTreeFiles(git, commit)).map(utf8Path), ...changed]);
  return paths.has(name) ? [name] : [...paths].filter(compileGlob(name));
}

async function resolveTask(
  git: Git,
  head: string,
  task: HistoryCallRequest<"resolve">["tasks"][number],
): Promise<ResolvedEvaluationTask> {
  // In a mirror, HEAD is the one that its client sent.
  const resolve = (name: string): Promise<string | undefined> =>
    resolveCommitId(git, name.replace(/^HEAD(?=$|[~^])/, head));
  const base = await resolve(task.base);
  if (!base) return { problem: "no_base" };
  if (!(await isAncestor(git, base, head))) return { problem: "base_not_in_history" };
  if (task.tests_from === undefined) return { base, tests_from: base, test_files: [] };
  const from = await resolve(task.tests_from);
  if (!from) return { problem: "no_tests_from" };

  const changed = (await listTreeChanges(git, base, from)).map(({ after }) => after);
  const changedPaths = new Set(changed.map(utf8Path));
  const files = new Set(task.test_files ? [] : [...changedPaths].filter(isTestPath));
  for (const [index, entry] of task.test_files?.entries() ?? []) {
    const path = entry.replace(/^\.\//, "");
    const matches = changedPaths.has(path) ? [path] : await findMatches(git, from, path, changedPaths);
    if (matches.length === 0) return { problem: "unmatched", index };
    // The check puts the base's tests back in any case.
    for (const match of matches) if (changedPaths.has(match) || !isTestPath(match)) files.add(match);
  }
  if (files.size === 0) return { problem: "no_test_files" };
  if (files.size > MAX_FILES) return { problem: "too_many_files" };
  if (
    await hasSubmoduleOrLfsFile(
      git,
      changed.filter((entry) => files.has(utf8Path(entry))),
    )
  )
    return { problem: "outside_content" };
  return { base, tests_from: from, test_files: [...files].sort() };
}

/** Pins the commits that an evaluation's tasks name, and lists their hidden files. */
export const resolveEvaluationTasks: StepFunction<"resolve-tasks"> = async (request, tmp) => {
  const git = openUserRepository(recheckRepository(request).common_dir, tmp);
  const tasks: ResolvedEvaluationTask[] = [];
  for (const task of request.tasks) tasks.push(await resolveTask(git, request.head, task));
  return { tasks };
};
