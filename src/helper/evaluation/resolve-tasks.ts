import type { HistoryCallRequest, ResolvedEvaluationTask } from "../../contract/internal/history-api.js";
import { latin1ToBuffer } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { listTreeChanges } from "../git/tree-changes.js";
import { compileGlob } from "../glob.js";
import { openUserRepository, recheckRepository } from "../repository/open-repository.js";
import { resolveCommitId } from "../repository/resolve-repository.js";
import { isTestPath } from "../review/path-patterns.js";
import type { StepFunction } from "../step-types.js";

const MAX_FILES = 1000;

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
  if (!(await git.tryRun(["merge-base", "--is-ancestor", base, head])).ok) return { problem: "base_not_in_history" };
  if (task.tests_from === undefined) return { base, tests_from: base, test_files: [] };
  const from = await resolve(task.tests_from);
  if (!from) return { problem: "no_tests_from" };

  const changed = (await listTreeChanges(git, base, from)).map(({ after }) => latin1ToBuffer(after.path).toString());
  const files = new Set(task.test_files ? [] : changed.filter(isTestPath));
  for (const [index, entry] of task.test_files?.entries() ?? []) {
    const path = entry.replace(/^\.\//, "");
    const matches = changed.includes(path) ? [path] : changed.filter(compileGlob(path));
    for (const match of matches) files.add(match);
    const isUnchanged = async (): Promise<boolean> =>
      (await git.tryRun(["rev-parse", "--verify", `${from}:${path}`])).ok;
    if (matches.length === 0 && !(await isUnchanged())) return { problem: "unmatched", index };
  }
  if (files.size === 0) return { problem: "no_test_files" };
  return files.size > MAX_FILES
    ? { problem: "too_many_files" }
    : { base, tests_from: from, test_files: [...files].sort() };
}

/** Pins the commits that an evaluation's tasks name, and lists their hidden files. */
export const resolveEvaluationTasks: StepFunction<"resolve-tasks"> = async (request, tmp) => {
  const git = openUserRepository(recheckRepository(request).common_dir, tmp);
  const tasks: ResolvedEvaluationTask[] = [];
  for (const task of request.tasks) tasks.push(await resolveTask(git, request.head, task));
  return { tasks };
};
