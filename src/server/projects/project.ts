import { createHash } from "node:crypto";
import type { Config } from "../../contract/config/schema.js";
import type { Manifests, Recipe } from "../../contract/environment-api.js";
import { AgentboxError } from "../../contract/errors.js";
import { PROJECT_FILE, type ProjectFile, projectFileSchema } from "../../contract/project-file.js";
import type { Warning } from "../../contract/results.js";
import { parseYaml } from "../../contract/yaml-file.js";
import { detectSetup } from "./detect.js";

/** A recipe, and the commit to run it on. */
export interface Setup {
  commit: string;
  recipe: Recipe;
}

/** What the user's commit says about how to work on a repository. */
export interface Project {
  checks?: string | undefined;
  /** A name from the config's `images`. */
  image?: string | undefined;
  /** Names from the config's `services`. */
  services?: string[] | undefined;
  setup?: Setup | undefined;
}

export const LOCKFILE_CHANGED: Warning = {
  code: "lockfile_changed",
  message:
    "A manifest or lockfile differs from your HEAD's, whose dependencies were used. Review the change, then give run_checks setup_from_branch to install the branch's own.",
};

export const SETUP_SKIPPED: Warning = {
  code: "setup_skipped",
  message:
    "The project's dependencies were not installed, since the config allows no host to fetch them from. List your package registries in setup.allow_hosts; agentbox init proposes them.",
};

function readProjectFile(config: Config, head: Manifests): ProjectFile {
  const file = head.texts[PROJECT_FILE];
  if (!file) return {};
  if ("problem" in file) throw new AgentboxError("invalid_request", `${PROJECT_FILE} ${file.problem}.`);
  const { value, errorAt } = parseYaml(file.text, projectFileSchema, { name: PROJECT_FILE, code: "invalid_request" });
  const images = Object.keys(config.images);
  if (value.image === undefined || images.includes(value.image)) return value;
  const offer = images.length > 0 ? `use one of: ${images.join(", ")}` : "it has none yet";
  throw errorAt({ path: ["image"], problem: `is not among the config's images; ${offer}` });
}

/** What the command installs from: the manifests, and any file that it names. */
function inputsOf({ digest, mentioned }: Manifests, command: string | false | undefined): string {
  const words = new Set((command || "").match(/[\w./-]+/g)?.map((word) => word.replace(/^\.\//, "")));
  return JSON.stringify([digest, Object.entries(mentioned).filter(([path]) => words.has(path))]);
}

export interface ProjectSource {
  /** The repository's common dir. */
  repository: string;
  head: Manifests;
  pinned: Manifests;
  /** Whether the caller asked for the pinned commit's own dependencies. */
  fromBranch?: boolean | undefined;
  /** Whether the caller brings a Python environment, so that none need be made. */
  hasPythonEnv?: boolean | undefined;
}

/** Decides a call's project. Its settings always come from `head`, since an agent may have written `pinned`. */
export function planProject(config: Config, source: ProjectSource): { project: Project; warnings: Warning[] } {
  const { repository, head, pinned, fromBranch, hasPythonEnv } = source;
  const { setup: given, checks, image, services, dependency_folders: folders = [] } = readProjectFile(config, head);
  const commandFor = (manifests: Manifests): string | undefined =>
    (given ?? detectSetup(manifests, hasPythonEnv)) || undefined;
  const differs = inputsOf(head, given) !== inputsOf(pinned, given);
  const chosen = differs && fromBranch ? pinned : head;
  const command = commandFor(chosen);
  const project = { checks, image, services };
  if (!given && config.setup.allow_hosts.length === 0) {
    return { project, warnings: command ? [SETUP_SKIPPED] : [] };
  }
  const warnings = differs && !fromBranch && (command || commandFor(pinned)) ? [LOCKFILE_CHANGED] : [];
  if (!command) return { project, warnings };
  // Any file of a branch can run during its set-up, so the result serves that commit alone.
  const scope = chosen === head ? "" : chosen.commit;
  const inputs = createHash("sha256")
    .update(`${inputsOf(chosen, given)}${scope}`)
    .digest("hex");
  const recipe = { repository, image, command, folders, inputs };
  return { project: { ...project, setup: { commit: chosen.commit, recipe } }, warnings };
}
