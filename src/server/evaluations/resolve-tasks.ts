import { AgentboxError } from "../../contract/errors.js";
import type { ResolvedEvaluationTask } from "../../contract/internal/git-history-api.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { type EvaluationTask, MAX_TEST_FILES } from "../../contract/public/evaluation-api.js";
import { toBatchTaskError } from "../plans/plan-batch.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { HiddenTests } from "../store/records.js";

type Problem = Extract<ResolvedEvaluationTask, { problem: string }>;

function describeProblem({ problem, index = 0 }: Problem, task: EvaluationTask): string {
  const [base, from] = [task.base, task.tests_from].map((name) => JSON.stringify(name));
  switch (problem) {
    case "no_base":
      return `base names ${base}, which is no commit of this repository; check it, or fetch more history.`;
    case "base_not_in_history":
      return `base names ${base}, which is not in the history of HEAD, and only your own commits are installed; check out a branch that has it.`;
    case "no_tests_from":
      return `tests_from names ${from}, which is no commit of this repository; check it, or fetch it.`;
    case "no_test_files":
      if (task.test_files?.length === 0) return "test_files is empty; name the files, or leave the key out.";
      return `tests_from names ${from}, which has the same tests as the base; name the files under test_files.`;
    case "too_many_files":
      return `test_files comes to more than ${MAX_TEST_FILES} files; name fewer.`;
    case "outside_content":
      return `tests_from names ${from}, whose tests change a submodule or a Git LFS file, which a check cannot be given; leave those out of test_files.`;
    case "unmatched":
      return `test_files names ${JSON.stringify(task.test_files?.[index])}, which matches no file of ${from}; write it from the repository's top folder, with / between folders.`;
  }
}

export function refuseEvaluationTask(tasks: EvaluationTask[], index: number, sentence: string): unknown {
  return toBatchTaskError(index, tasks[index]?.label, new AgentboxError("invalid_request", sentence));
}

/** Pins each task's commits and hidden files, or refuses the first task that names what the repository lacks. */
export async function resolveHiddenTests(
  launcher: LauncherClient,
  from: { user: string; repository: ResolvedRepository; head: string },
  tasks: EvaluationTask[],
): Promise<HiddenTests[]> {
  const lacksSource = tasks.findIndex(({ tests_from, test_files }) => test_files?.length && tests_from === undefined);
  if (lacksSource >= 0)
    throw refuseEvaluationTask(tasks, lacksSource, "test_files needs tests_from, the commit or branch that has them.");
  const named = tasks.map(({ base, tests_from, test_files }) => ({ base, tests_from, test_files }));
  const resolved = await launcher("resolve_evaluation_tasks", { ...from, tasks: named });
  return resolved.tasks.map((found, index) => {
    const task = tasks[index] as EvaluationTask;
    if ("problem" in found) throw refuseEvaluationTask(tasks, index, describeProblem(found, task));
    const [mustPass, mayFail] = [task.must_pass ?? [], task.may_fail ?? []];
    return {
      base: found.base,
      from: found.tests_from,
      files: found.test_files,
      mustPass,
      mayFail,
      allowIncompleteSetup: task.allow_incomplete_setup,
    };
  });
}
