import { chooseProjectFile, type ProjectFileText, parseProjectFile } from "../../config/project-file.js";
import { serviceCacheKeyText } from "../../config/sandbox-services.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { CommitManifests, EnvironmentRecipe, SetupStep } from "../../contract/internal/environment-api.js";
import type { ProjectFile } from "../../contract/public/project-file.js";
import { PROJECT_FILE_NAME, PROJECT_FILE_NAMES } from "../../contract/public/project-file-names.js";
import { AUTO_CHECKS_KEYWORD } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import { type DetectedSetup, detectSetup, toolchainsToInstall } from "../../ecosystems/detect-setup.js";
import { supportsInstallCutoff, withInstallCutoff } from "../../ecosystems/install-cutoff-date.js";
import { sha256OfJson } from "../../util/digest.js";
import type { ProjectSettings, ProjectSetup } from "../store/records.js";
import {
  LOCKFILE_CHANGED_WARNING,
  misnamedProjectFileWarnings,
  SETUP_SKIPPED_WARNING,
  toolchainWarnings,
  unsupportedProjectWarnings,
} from "./project-warnings.js";

function customSetupStep(command: string): SetupStep {
  return { name: "running the project's set-up command", folder: "", command, need: "required" };
}

export function upgradeStoredRecipe({ recipe }: ProjectSetup): EnvironmentRecipe {
  if (!("command" in recipe)) return recipe;
  const { command, ...rest } = recipe;
  return { ...rest, toolchains: [], steps: [customSetupStep(command)] };
}

function readProjectFile(config: Config, file: ProjectFileText | undefined): ProjectFile {
  if (!file) return {};
  const { value, errorAt } = parseProjectFile(file);
  const requireListed = (section: "images" | "services", name: string, path: PropertyKey[]): void => {
    const listed = Object.keys(config[section]);
    const offer = listed.length > 0 ? `use one of: ${listed.join(", ")}` : "it has none yet";
    if (!listed.includes(name)) throw errorAt({ path, problem: `is not among the config's ${section}; ${offer}` });
  };
  if (value.image !== undefined) requireListed("images", value.image, ["image"]);
  for (const [n, name] of value.services?.entries() ?? []) requireListed("services", name, ["services", n]);
  return value;
}

/** What the set-up installs from: the manifests, and any file that its command names. */
function setupInputs({ digest, mentioned }: CommitManifests, command: string | false | undefined): string {
  const words = new Set((command || "").match(/[\w./-]+/g)?.map((word) => word.replace(/^\.\//, "")));
  return JSON.stringify([digest, Object.entries(mentioned).filter(([path]) => words.has(path))]);
}

/** For a commit of the user's own history. An environment of another commit could hold later code, compiled. */
export interface HistoricalSetupOptions {
  /** No package that was published later is installed. */
  asOf: string | undefined;
}

interface ProjectSource {
  /** The repository's common dir. */
  repository: string;
  head: CommitManifests;
  pinned: CommitManifests;
  /** Whether the caller asked for the pinned commit's own dependencies. */
  fromBranch?: boolean | undefined;
  /** Set if the pinned commit is to be installed and tested as it was, in an environment of its own. */
  ownSetup?: HistoricalSetupOptions | undefined;
  /** Whether the caller brings a Python environment, so that none need be made. */
  hasPythonEnv?: boolean | undefined;
  /** The text of a project file to try in place of the committed one. */
  projectFile?: string | undefined;
}

interface ProjectPlan {
  project: ProjectSettings;
  detected: DetectedSetup;
  warnings: Warning[];
}

function planSetup(
  config: Config,
  source: ProjectSource,
  file: ProjectFile,
  atHead: DetectedSetup,
): { setup?: ProjectSetup; warnings: Warning[] } {
  const { repository, pinned, fromBranch, hasPythonEnv, ownSetup } = source;
  const head = ownSetup ? pinned : source.head;
  const { setup: given, image, dependency_folders: named = [] } = file;
  if (given === false) return { warnings: [] };
  const differs = setupInputs(head, given) !== setupInputs(pinned, given);
  const atPinned = differs ? detectSetup(pinned, hasPythonEnv) : atHead;
  const [chosen, found] = differs && fromBranch ? [pinned, atPinned] : [head, atHead];
  // An image with a custom base brings its own toolchain.
  const requests = image !== undefined && config.images[image]?.base ? [] : found.requests;
  const isOffline = config.setup.allow_hosts.length + Object.keys(config.setup.registries).length === 0;
  const date = given || supportsInstallCutoff(found) ? ownSetup?.asOf : undefined;
  const own = (given ? [customSetupStep(given)] : found.steps).map((step) =>
    date ? withInstallCutoff(step, date) : step,
  );
  if (isOffline && !given && own.length > 0) return { warnings: [SETUP_SKIPPED_WARNING] };
  const steps = isOffline ? own : [...found.managerSteps, ...own];
  const toolchains = isOffline ? [] : toolchainsToInstall(requests);
  const warnings =
    differs && !fromBranch && !(isOffline && !given) && own.length + atPinned.steps.length > 0
      ? [LOCKFILE_CHANGED_WARNING]
      : [];
  if (steps.length + toolchains.length === 0)
    return { warnings: [...warnings, ...toolchainWarnings(requests, new Map())] };

  // The cache key includes the commit for a branch's set-up, which can run any of its files, and for an uncommitted
  // command, whose files are not known.
  const committed = PROJECT_FILE_NAMES.map((name) => head.texts[name]);
  const isUncommittedCommand =
    given &&
    source.projectFile !== undefined &&
    !committed.some((file) => file && "text" in file && file.text === source.projectFile);
  const isForOneCommit = ownSetup || chosen !== head || isUncommittedCommand;
  const inputs = sha256OfJson(setupInputs(chosen, given), isForOneCommit ? chosen.commit : "");
  // The output of a custom set-up command is kept, since the tests may not build it again.
  const folders = given ? named : [...named, ...found.outputFolders];
  const recipe = { repository, image, toolchains, steps, folders, inputs };
  return { setup: { commit: chosen.commit, recipe, requests, isDated: date ? true : undefined }, warnings };
}

/** Decides a call's project. Its settings always come from `head`, since an agent may have written `pinned`. */
export function resolveProjectSettings(config: Config, source: ProjectSource): ProjectPlan {
  const { head, projectFile, hasPythonEnv } = source;
  const name = PROJECT_FILE_NAMES.find((name) => head.texts[name]) ?? PROJECT_FILE_NAME;
  const file = readProjectFile(
    config,
    projectFile === undefined ? chooseProjectFile(head.texts) : { name, text: projectFile },
  );
  const { image, services } = file;
  const detected = detectSetup(source.ownSetup ? source.pinned : head, hasPythonEnv);
  const { setup, warnings } = planSetup(config, source, file, detected);
  const testCommand = !file.checks || file.checks.trim() === AUTO_CHECKS_KEYWORD ? detected.test : file.checks;
  const project = {
    // With no command to stand for, `auto` stays, and is refused by a task that would run it.
    checks: file.checks ? (testCommand ?? AUTO_CHECKS_KEYWORD) : undefined,
    testCommand,
    testReport: file.test_report,
    allowBaseFailures: file.allow_base_failures,
    image,
    services,
    servicesDigest: services && sha256OfJson(services.map((name) => serviceCacheKeyText(config, name))),
    setup,
  };
  const isConfigured = file.setup !== undefined || image !== undefined;
  if (!isConfigured) warnings.push(...unsupportedProjectWarnings(detected));
  if (file.checks === undefined) warnings.push(...misnamedProjectFileWarnings(head.texts));
  return { project, detected, warnings };
}

/** The project's `test_report`, unless it belongs to the project's own checks and this is another command. */
export function projectTestReport(
  command: string | undefined,
  project: ProjectSettings | undefined,
): ProjectSettings["testReport"] {
  return project?.checks === undefined || project.checks.trim() === command?.trim() ? project?.testReport : undefined;
}

/** The command that a caller's `checks` stands for. */
export function resolveCheckCommand(command: string, project: ProjectSettings | undefined): string {
  const resolved = command.trim() === AUTO_CHECKS_KEYWORD ? (project?.testCommand ?? project?.checks) : command;
  if (resolved !== undefined && resolved !== AUTO_CHECKS_KEYWORD) return resolved;
  const sentence = `No test command was found in the repository; give the shell command that runs the tests, or commit it as checks in ${PROJECT_FILE_NAME}.`;
  throw new AgentboxError("invalid_request", sentence);
}
