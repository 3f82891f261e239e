import { isAside } from "./aside.js";
import { bun } from "./bun.js";
import { cargo } from "./cargo.js";
import type { Ecosystem, Plan } from "./ecosystem.js";
import { Folder, type RepositoryFiles } from "./folder.js";
import { go } from "./go.js";
import { maven } from "./maven.js";
import { npm } from "./npm.js";
import { pip } from "./pip.js";
import { pnpm } from "./pnpm.js";
import { poetry } from "./poetry.js";
import { uv } from "./uv.js";
import { yarn } from "./yarn.js";

/** Of those for one language, the first that recognises a folder has it. */
const ECOSYSTEMS: Ecosystem[] = [npm, pnpm, yarn, bun, uv, poetry, pip, go, cargo, maven];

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

export interface FoundProject extends Plan {
  folder: string;
  ecosystem: Ecosystem;
}

export interface Found {
  /** Outer ones first. */
  projects: FoundProject[];
  /** Whether there are more than these. */
  hasMore: boolean;
  /** The kinds of project that were seen and cannot be provided for. */
  unsupported: string[];
}

function candidateFolders(files: RepositoryFiles): Folder[] {
  const paths = new Set(files.paths.map((path) => path.replace(/\/?[^/]*$/, "")));
  const inner = [...paths].filter(
    (path) => /^\P{Cc}{1,300}$/u.test(path) && path.split("/").length <= MAX_DEPTH && !isAside(path),
  );
  return ["", ...inner.slice(0, MAX_FOLDERS).sort()].map((path) => new Folder(files, path));
}

const contains = (outer: string, inner: string): boolean => outer === "" || inner.startsWith(`${outer}/`);

/** A manifest that only configures a linter or a commit hook makes no project. */
const doesSomething = ({ install, test, packageManager }: Plan): boolean =>
  Boolean(install.length || test || packageManager);

function projectsIn(folder: Folder, found: FoundProject[], files: RepositoryFiles): FoundProject[] {
  const recognised = ECOSYSTEMS.filter((ecosystem) => ecosystem.recognises(folder));
  return recognised.flatMap((ecosystem) => {
    if (recognised.find(({ language }) => language === ecosystem.language) !== ecosystem) return [];
    const around = found.filter((project) => contains(project.folder, folder.path));
    const outer = around.findLast(
      (project) => project.ecosystem.language === ecosystem.language && doesSomething(project),
    );
    const role = outer ? (outer.ecosystem.roleOf?.(folder, new Folder(files, outer.folder)) ?? "part") : "separate";
    if (role === "part") return [];
    const project = { ...ecosystem.plan(folder), folder: folder.path, ecosystem };
    if (role === "used") return [{ ...project, test: undefined }];
    // Below a project that has tests, one that has none is its tooling, unless it is a crate that the other is built with.
    const isTooling = folder.path && !project.test && ecosystem.language !== "rust" && around.some(({ test }) => test);
    return isTooling ? [] : [project];
  });
}

export function findProjects(files: RepositoryFiles): Found {
  const folders = candidateFolders(files);
  const projects: FoundProject[] = [];
  for (const folder of folders) {
    if (projects.length <= MAX_PROJECTS) projects.push(...projectsIn(folder, projects, files));
  }
  // A Gemfile for the documentation, or a Gradle build beside a Maven one, is no gap.
  const isCovered = ({ path }: Folder): boolean =>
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
