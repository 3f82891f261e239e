import type { SetupStep } from "../contract/internal/environment-api.js";
import type { RepositoryFolder } from "./repository-folder.js";
import type { VersionRequest } from "./toolchain-versions.js";

export type ProjectLanguage = "node" | "python" | "go" | "rust" | "java";

/** A set-up step in the project's folder. Only a project in the top folder can have a `required` one. */
export type ProjectSetupStep = Pick<SetupStep, "command" | "need">;

export const asOptionalStep = (step: ProjectSetupStep): ProjectSetupStep => ({ ...step, need: "optional" });

/** How to work on one project. Commands run in its folder. */
export interface ProjectSetup {
  /** What a person would type to install its dependencies. Empty if it has none. */
  install: ProjectSetupStep[];
  /** What only a sandbox needs besides, such as compiling ahead of a check. */
  prepare?: ProjectSetupStep[];
  test?: string | undefined;
  toolchains: VersionRequest[];
  /** A package manager at the version that the project asks for. */
  packageManager?: { name: string; version: string; checksum?: string | undefined } | undefined;
  /** Where its builds go. */
  outputFolders?: string[];
}

export interface Ecosystem {
  name: string;
  language: ProjectLanguage;
  recognises(folder: RepositoryFolder): boolean;
  setup(folder: RepositoryFolder): ProjectSetup;
  /**
   * What a project inside one of this ecosystem's is to that one, if they share a language: a `part` that the outer one's
   * commands cover, which is the default; `used` by its tests, and so to be installed; or `separate`.
   */
  nestedRole?(inner: RepositoryFolder, outer: RepositoryFolder): NestedProjectRole;
}

export type NestedProjectRole = "part" | "used" | "separate";
