import { isAuxiliaryFolder } from "./auxiliary-folders.js";
import { bunEcosystem } from "./bun.js";
import { cargoEcosystem } from "./cargo.js";
import type { DetectedProjectSetup, Ecosystem } from "./ecosystem.js";
import { goEcosystem } from "./go.js";
import { mavenEcosystem } from "./maven.js";
import { npmEcosystem } from "./npm.js";
import { pipEcosystem } from "./pip.js";
import { pnpmEcosystem } from "./pnpm.js";
import { poetryEcosystem } from "./poetry.js";
import { type RepoFiles, RepoFolder } from "./repo-folder.js";
import { uvEcosystem } from "./uv.js";
import { yarnEcosystem } from "./yarn.js";

/** For each language, the first ecosystem that recognises a folder is used. */
const ECOSYSTEMS: Ecosystem[] = [
  npmEcosystem,
  pnpmEcosystem,
  yarnEcosystem,
  bunEcosystem,
  uvEcosystem,
  poetryEcosystem,
  pipEcosystem,
  goEcosystem,
  cargoEcosystem,
  mavenEcosystem,
];

const UNSUPPORTED: Record<string, RegExp> = {
  Gradle: /^(build|settings)\.gradle(\.kts)?$/,
  sbt: /^build\.sbt$/,
  Ruby: /^Gemfile$/,
  PHP: /^composer\.json$/,
  Elixir: /^mix\.exs$/,
  Swift: /^Package\.swift$/,
  Dart: /^pubspec\.yaml$/,
  ".NET": /^[^/]+\.(sln|csproj)$/,
  Pipenv: /^Pipfile$/,
};

const MAX_DEPTH = 4;
const MAX_FOLDERS = 500;
const MAX_PROJECTS = 12;

export interface FoundProject extends DetectedProjectSetup {
  folder: string;
  ecosystem: Ecosystem;
}

export interface FoundProjects {
  /** Outer ones first. */
  projects: FoundProject[];
  /** Whether there are more than these. */
  hasMore: boolean;
  /** The kinds of project that were found but cannot be set up. */
  unsupported: string[];
}

function candidateFolders(files: RepoFiles): RepoFolder[] {
  const paths = new Set(files.paths.map((path) => path.replace(/\/?[^/]*$/, "")));
  const inner = [...paths].filter(
    (path) => /^\P{Cc}{1,300}$/u.test(path) && path.split("/").length <= MAX_DEPTH && !isAuxiliaryFolder(path),
  );
  return ["", ...inner.slice(0, MAX_FOLDERS).sort()].map((path) => new RepoFolder(files, path));
}

const contains = (outer: string, inner: string): boolean => outer === "" || inner.startsWith(`${outer}/`);

/** A manifest that only configures a linter or a commit hook makes no project. */
const doesSomething = ({ install, test, packageManager }: DetectedProjectSetup): boolean =>
  Boolean(install.length || test || packageManager);

function projectsIn(folder: RepoFolder, found: FoundProject[], files: RepoFiles): FoundProject[] {
  const recognised = ECOSYSTEMS.filter((ecosystem) => ecosystem.recognises(folder));
  return recognised.flatMap((ecosystem) => {
    if (recognised.find(({ language }) => language === ecosystem.language) !== ecosystem) return [];
    const around = found.filter((project) => contains(project.folder, folder.path));
    const outer = around.findLast(
      (project) => project.ecosystem.language === ecosystem.language && doesSomething(project),
    );
    const role = outer
      ? (outer.ecosystem.nestedRole?.(folder, new RepoFolder(files, outer.folder)) ?? "part")
      : "separate";
    if (role === "part") return [];
    const project = { ...ecosystem.setup(folder), folder: folder.path, ecosystem };
    if (role === "used") return [{ ...project, test: undefined }];
    // Below a project that has tests, one that has none is its tooling, unless it is a crate that the other is built with.
    const isTooling = folder.path && !project.test && ecosystem.language !== "rust" && around.some(({ test }) => test);
    return isTooling ? [] : [project];
  });
}

export function findProjects(files: RepoFiles): FoundProjects {
  const folders = candidateFolders(files);
  const projects: FoundProject[] = [];
  for (const folder of folders) {
    if (projects.length <= MAX_PROJECTS) projects.push(...projectsIn(folder, projects, files));
  }
  // An unsupported file inside a project that has tests, such as a Gemfile for the docs, is not reported.
  const isCovered = ({ path }: RepoFolder): boolean =>
    projects.some(({ folder, test }) => test && (folder === path || contains(folder, path)));
  const uncovered = folders.filter((folder) => !isCovered(folder));
  const unsupported = Object.entries(UNSUPPORTED).filter(([, name]) =>
    uncovered.some((each) => each.list(name).length > 0),
  );
  return {
    projects: projects.slice(0, MAX_PROJECTS),
    hasMore: projects.length > MAX_PROJECTS,
    unsupported: unsupported.map(([kind]) => kind),
  };
}
