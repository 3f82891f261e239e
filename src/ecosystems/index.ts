import type { SetupStep } from "../contract/internal/environment-api.js";
import type { ToolchainName } from "../contract/names.js";
import { dependencyFolderSchema } from "../contract/public/project-file.js";
import { shellQuote } from "../util/shell-quote.js";
import { rustVersion } from "./cargo.js";
import type { Plan } from "./ecosystem.js";
import { type Found, type FoundProject, findProjects } from "./find-projects.js";
import { Folder, type RepositoryFiles } from "./folder.js";
import { goVersion } from "./go.js";
import { javaVersion, mavenVersion } from "./maven.js";
import { nodeVersion } from "./node.js";
import { pythonVersion } from "./python.js";
import { bestFirst, type VersionRequest } from "./versions.js";

const MAX_OUTPUT_FOLDERS = 32;

/** How a repository is set up and tested, going by its files alone. */
export interface Detected extends Found {
  /** Every version that is asked for. Where two are of one tool, the first is installed. */
  requests: VersionRequest[];
  /** These install pinned package managers, and come before any other step. */
  managerSteps: SetupStep[];
  steps: SetupStep[];
  outputFolders: string[];
  /** Runs every project's tests, from the top folder. */
  test: string | undefined;
}

/** A folder's name is the repository's text, so only a plain one may stand in our own sentences. */
export function plainText(text: string): string {
  return /^[\w@.,+/<>=!~^*| -]{1,100}$/.test(text) ? text : "(an unusual name)";
}

function stepsOf(project: FoundProject, requests: VersionRequest[]): SetupStep[] {
  const { folder, ecosystem, install, prepare = [], packageManager } = project;
  // A task fails only with an install that could not have gone otherwise: the top folder's, with the image's own tools.
  const usesImage = requests.every(({ tool, versions }) => tool !== ecosystem.language || versions.length === 0);
  const mayFail = folder === "" && usesImage && (!packageManager || packageManager.name === "pnpm");
  return [...install, ...prepare].map(({ command, need }) => ({
    name: `${need === "cache" ? "compiling for" : "installing with"} ${ecosystem.name}${folder && ` in ${plainText(folder)}`}`,
    folder,
    command,
    need: need === "required" && !mayFail ? "optional" : need,
  }));
}

function managerStep({ name, version, checksum }: NonNullable<Plan["packageManager"]>): SetupStep {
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

/** With `hasPythonEnv`, the caller brings Python and its packages. */
export function detect(files: RepositoryFiles, hasPythonEnv = false): Detected {
  const found = findProjects(files);
  const withoutPython = (project: FoundProject): FoundProject =>
    project.ecosystem.language === "python"
      ? { ...project, install: [], prepare: [], test: project.test?.replace(". .venv/bin/activate && ", "") }
      : project;
  const projects = hasPythonEnv ? found.projects.map(withoutPython) : found.projects;
  // A version file counts without a manifest too, as for a set-up command of the repository's own.
  const pins = [nodeVersion, pythonVersion, goVersion, rustVersion, javaVersion, mavenVersion].map((read) =>
    read(new Folder(files)),
  );
  const all = [...projects.flatMap(({ toolchains }) => toolchains), ...pins.filter(({ asked }) => asked)];
  const isWanted = (tool: ToolchainName): boolean => !(hasPythonEnv && tool === "python");
  const requests = bestFirst(all.filter(({ tool }) => isWanted(tool)));
  const managers = projects.flatMap(({ packageManager }) => packageManager ?? []);
  const steps = projects.flatMap((project) => stepsOf(project, requests));
  const outputFolders = projects.flatMap(({ folder, outputFolders = [] }) =>
    outputFolders.map((name) => new Folder(files, folder).pathOf(name)),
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
