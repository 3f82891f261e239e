import { AgentboxError } from "../contract/errors.js";
import type { FileTextOrProblem } from "../contract/internal/launcher-api.js";
import { type ProjectFile, projectFileSchema } from "../contract/public/project-file.js";
import { PROJECT_FILE_NAMES } from "../contract/public/project-file-names.js";
import { parseYamlWithSchema, type YamlFile } from "./yaml-file.js";

export interface ProjectFileText {
  name: string;
  text: string;
}

/** The project file among the files of a repository's top folder, if it has one. */
export function chooseProjectFile(files: Record<string, FileTextOrProblem | undefined>): ProjectFileText | undefined {
  const [first, second] = PROJECT_FILE_NAMES.flatMap((name) => (files[name] ? [{ name, ...files[name] }] : []));
  if (!first) return undefined;
  if ("problem" in first) throw new AgentboxError("invalid_request", `${first.name} ${first.problem}.`);
  // A copy or a link under the other name leaves no doubt about the settings.
  if (second && "text" in second && second.text !== first.text) {
    const sentence = `The repository has both ${first.name} and ${second.name}, and they differ; keep only one.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  return first;
}

export function parseProjectFile({ name, text }: ProjectFileText): YamlFile<ProjectFile> {
  return parseYamlWithSchema(text, projectFileSchema, { name, code: "invalid_request" });
}
