import { hasCode } from "../../contract/errors.js";
import type { ReadyEnvironment, Recipe } from "../../contract/internal/environment-api.js";
import { IMAGE_TOOL_VERSIONS } from "../../ecosystems/toolchain-versions.js";
import { recipeOf, type Setup } from "../projects/project.js";
import {
  incompleteWarnings,
  reportsByTool,
  STALE_BUILD,
  setupAbandoned,
  toolchainUses,
  toolchainWarnings,
} from "../projects/project-warnings.js";
import { BASE } from "../rounds/new-runs.js";
import type { Run, RunEnvironment } from "../store/records.js";
import { addWarnings, type Drive, trustedHead } from "./drive.js";
import { installing, runSetup, SetupFailure } from "./setup.js";

/** A set-up that failed in part is not tried again for the tasks that are called this soon after it. */
const RETRY_AFTER_MS = 10 * 60_000;

function summaryOf({ requests = [] }: Setup, recipe: Recipe, ready: ReadyEnvironment): RunEnvironment {
  const failed = [...ready.toolchains, ready.project?.report ?? []]
    .flat()
    .filter(({ failures }) => failures.length > 0);
  const failure = {
    refused_hosts: failed.flatMap(({ refused_hosts }) => refused_hosts),
    registry_problems: failed.flatMap(({ registry_problems }) => registry_problems),
    output: failed.flatMap(({ failures }) => failures.map(({ output }) => output)).join("\n"),
  };
  const toolchains = toolchainUses(requests, reportsByTool(recipe, ready));
  return { id: ready.project?.id, toolchains, failure: failed.length > 0 ? failure : undefined };
}

async function holdOrBuild(
  drive: Drive,
  { id: run, job }: Run,
  commit: string,
  recipe: Recipe,
): Promise<ReadyEnvironment> {
  const { store, board, id } = drive;
  const { user, repository, calledAt } = store.invocations.get(id);
  const retry_before = job.type === "check" && job.retriesSetup ? calledAt : calledAt - RETRY_AFTER_MS;
  const hold = { user, recipe, commit, retry_before };
  const source = { hold, repository, head: trustedHead(drive) };
  try {
    for (;;) {
      const held = await drive.launcher("hold_environment", { ...hold, run }, drive.halt);
      if (!("missing" in held)) return held;
      board.setSetupProgress(id, { message: installing(held.tool), output: undefined });
      await drive.builds.join(
        { key: held.missing, user },
        drive.halt,
        (...build) => runSetup(drive, source, ...build),
        (progress) => board.setSetupProgress(id, progress),
      );
    }
  } finally {
    board.setSetupProgress(id, undefined);
  }
}

/** A set-up command that the repository's version files break may have been written for the image's tools. */
async function withFallback(drive: Drive, run: Run, setup: Setup): Promise<[Recipe, ReadyEnvironment]> {
  const recipe = recipeOf(setup);
  try {
    return [recipe, await holdOrBuild(drive, run, setup.commit, recipe)];
  } catch (error) {
    const plain = { ...recipe, toolchains: recipe.toolchains.filter(({ tool }) => !IMAGE_TOOL_VERSIONS[tool]) };
    if (!(error instanceof SetupFailure) || plain.toolchains.length === recipe.toolchains.length) throw error;
    const ready = await holdOrBuild(drive, run, setup.commit, plain).catch((again: unknown) => {
      throw again instanceof SetupFailure ? error : again;
    });
    return [plain, ready];
  }
}

/** Holds the run's environment, building what is missing of it, and stores what it has. */
export async function readyEnvironment(drive: Drive, run: Run): Promise<RunEnvironment | undefined> {
  const setup = run.job.project?.setup;
  if (!setup) return undefined;
  const keep = (environment: RunEnvironment): RunEnvironment | undefined =>
    drive.store.runs.update(run.id, { environment }).environment;
  try {
    const [recipe, ready] = await withFallback(drive, run, setup);
    const checksOtherCommit = run.job.type === "check" && run.checkOf !== BASE && run.parent !== setup.commit;
    addWarnings(drive, [
      ...toolchainWarnings(setup.requests ?? [], reportsByTool(recipe, ready)),
      ...incompleteWarnings(recipe, ready.project?.report),
      ...(ready.project?.compiled && checksOtherCommit ? [STALE_BUILD] : []),
    ]);
    return keep(summaryOf(setup, recipe, ready));
  } catch (error) {
    if (error instanceof SetupFailure) keep({ failure: { ...error.problems, output: error.detail } });
    // A set-up that nobody asked for and that did not fit, or could not be kept, is no reason to fail the task.
    const isRequired = recipeOf(setup).steps.some(({ need }) => need === "required");
    if (isRequired || !hasCode(error, "disk_full", "repository", "setup_failed")) throw error;
    addWarnings(drive, [setupAbandoned(error.message)]);
    return keep({ failure: { refused_hosts: [], registry_problems: [], output: "" } });
  }
}
