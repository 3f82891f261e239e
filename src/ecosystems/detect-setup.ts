import type { SetupStep, Toolchain } from "../contract/internal/environment-api.js";
import { dependencyFolderSchema } from "../contract/public/project-file.js";
import { shellQuote } from "../util/shell-quote.js";
import { detectRustVersion } from "./cargo.js";
import type { DetectedProjectSetup } from "./ecosystem.js";
import { type FoundProject, type FoundProjects, findProjects } from "./find-projects.js";
import { detectGoVersion } from "./go.js";
import { detectJavaVersion, detectMavenVersion } from "./maven.js";
import { detectNodeVersion } from "./node-common.js";
import { detectPythonVersion } from "./python-common.js";
import { type RepoFiles, RepoFolder } from "./repo-folder.js";
import { sortVersionRequests, type VersionRequest } from "./tool-versions.js";

const MAX_OUTPUT_FOLDERS = 32;

/** How a repository is set up and tested, going by its files alone. */
export interface DetectedSetup extends FoundProjects {
  /** Every version that is asked for. Where two are of one tool, the first is installed. */
  requests: VersionRequest[];
  /** These install pinned package managers, and come before any other step. */
  managerSteps: SetupStep[];
  steps: SetupStep[];
  outputFolders: string[];
  /** Runs every project's tests, from the top folder. */
  test: string | undefined;
}

/** The repository chooses its folders' names, so only a harmless one is shown in our messages. */
export function safeDisplayName(text: string): string {
  return /^[\w@.,+/<>=!~^*| -]{1,100}$/.test(text) ? text : "(an unusual name)";
}

function setupSteps(project: FoundProject, requests: VersionRequest[]): SetupStep[] {
  const { folder, ecosystem, install, prepare = [], packageManager } = project;
  // A failed install fails the task only if our guesses cannot be the cause: in the top folder, with the image's tools.
  const usesImage = requests.every(({ tool, versions }) => tool !== ecosystem.language || versions.length === 0);
  const mayFail = folder === "" && usesImage && (!packageManager || packageManager.name === "pnpm");
  return [...install, ...prepare].map(({ command, need }) => ({
    name: `${need === "cache" ? "compiling for" : "installing with"} ${ecosystem.name}${folder && ` in ${safeDisplayName(folder)}`}`,
    folder,
    command,
    need: need === "required" && !mayFail ? "optional" : need,
  }));
}

function managerStep({ name, version, checksum }: NonNullable<DetectedProjectSetup["packageManager"]>): SetupStep {
  const words = [name, version, ...(checksum ? [checksum] : [])].map(shellQuote).join(" ");
  const command = `bash /.agentbox/setup/install-package-manager.sh ${words}`;
  return { name: `fetching ${name} ${version}`, folder: "", command, need: "optional" };
}

function testCommand(projects: FoundProject[]): string | undefined {
  const commands = projects.flatMap(({ folder, test }) =>
    !test ? [] : folder ? `(cd ${shellQuote(folder.replace(/^-/, "./-"))} && ${test})` : test,
  );
  return commands.join(" && ") || undefined;
}

function firstOfEach<T>(items: T[], keyOf: (item: T) => string): T[] {
  return items.filter((item) => items.find((other) => keyOf(other) === keyOf(item)) === item);
}

/** The first request for each tool, unless the image's own version will do. */
export function toolchainsToInstall(requests: VersionRequest[]): Toolchain[] {
  const chosen = firstOfEach(requests, ({ tool }) => tool).filter(({ versions }) => versions.length > 0);
  return chosen.map(({ tool, versions }) => ({ tool, versions }));
}

/** With `hasPythonEnv`, the caller brings Python and its packages. */
export function detectSetup(files: RepoFiles, hasPythonEnv = false): DetectedSetup {
  const found = findProjects(files);
  const withoutPython = (project: FoundProject): FoundProject =>
    project.ecosystem.language === "python"
      ? { ...project, install: [], prepare: [], test: project.test?.replace(". .venv/bin/activate && ", "") }
      : project;
  const projects = hasPythonEnv ? found.projects.map(withoutPython) : found.projects;
  // A version file counts without a manifest too, as for a set-up command of the repository's own.
  const pins = [
    detectNodeVersion,
    detectPythonVersion,
    detectGoVersion,
    detectRustVersion,
    detectJavaVersion,
    detectMavenVersion,
  ].map((read) => read(new RepoFolder(files)));
  const all = [...projects.flatMap(({ toolchains }) => toolchains), ...pins.filter(({ asked }) => asked)];
  const requests = sortVersionRequests(all.filter(({ tool }) => !(hasPythonEnv && tool === "python")));
  const managers = projects.flatMap(({ packageManager }) => packageManager ?? []);
  const steps = projects.flatMap((project) => setupSteps(project, requests));
  const outputFolders = projects.flatMap(({ folder, outputFolders = [] }) =>
    outputFolders.map((name) => new RepoFolder(files, folder).pathOf(name)),
  );
  return {
    ...found,
    projects,
    requests: firstOfEach(requests, ({ tool, source }) => `${tool} ${source}`),
    managerSteps: firstOfEach(managers, ({ name }) => name).map(managerStep),
    steps: [...steps.filter(({ need }) => need !== "cache"), ...steps.filter(({ need }) => need === "cache")],
    outputFolders: outputFolders
      .filter((path) => dependencyFolderSchema.safeParse(path).success)
      .slice(0, MAX_OUTPUT_FOLDERS),
    test: testCommand(projects),
  };
}
