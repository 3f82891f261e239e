import type { SetupStep } from "../contract/internal/environment-api.js";
import type { RepoFolder } from "./repo-folder.js";
import type { VersionRequest } from "./tool-versions.js";

type ProjectLanguage = "node" | "python" | "go" | "rust" | "java";

/** A set-up step in the project's folder. Only a project in the top folder can have a `required` one. */
export type ProjectSetupStep = Pick<SetupStep, "command" | "need">;

export const asOptionalStep = (step: ProjectSetupStep): ProjectSetupStep => ({ ...step, need: "optional" });

/** How to work on one project. Commands run in its folder. */
export interface DetectedProjectSetup {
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
  recognises(folder: RepoFolder): boolean;
  setup(folder: RepoFolder): DetectedProjectSetup;
  /**
   * How a nested project of the same language relates to the outer one. It is a `part` that the outer commands cover
   * (the default), `used` by the outer tests and so installed, or `separate`.
   */
  nestedRole?(inner: RepoFolder, outer: RepoFolder): NestedProjectRole;
}

export type NestedProjectRole = "part" | "used" | "separate";
