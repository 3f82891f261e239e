import type { SetupStep } from "../contract/internal/environment-api.js";
import type { Folder } from "./folder.js";
import type { VersionRequest } from "./versions.js";

export type Language = "node" | "python" | "go" | "rust" | "java";

/** A set-up step in the project's folder. Only a project in the top folder can have a `required` one. */
export type Step = Pick<SetupStep, "command" | "need">;

export const asOptional = (step: Step): Step => ({ ...step, need: "optional" });

/** How to work on one project. Commands run in its folder. */
export interface Plan {
  /** What a person would type to install its dependencies. Empty if it has none. */
  install: Step[];
  /** What only a sandbox needs besides, such as compiling ahead of a check. */
  prepare?: Step[];
  test?: string | undefined;
  toolchains: VersionRequest[];
  /** A package manager at the version that the project asks for. */
  packageManager?: { name: string; version: string; checksum?: string | undefined } | undefined;
  /** Where its builds go. */
  outputFolders?: string[];
}

export interface Ecosystem {
  name: string;
  language: Language;
  recognises(folder: Folder): boolean;
  plan(folder: Folder): Plan;
  /**
   * What a project inside one of this ecosystem's is to that one, if they share a language: a `part` that the outer one's
   * commands cover, which is the default; `used` by its tests, and so to be installed; or `separate`.
   */
  roleOf?(inner: Folder, outer: Folder): Role;
}

export type Role = "part" | "used" | "separate";
