import { lstatSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import type { Config } from "../../config/schema.js";
import { readTextFile } from "../../config/text-file.js";
import { withTextKind } from "../../config/yaml/expected-value.js";
import { parseYamlWithSchema } from "../../config/yaml-file.js";
import { AgentboxError } from "../../contract/errors.js";
import type { FileTextOrProblem } from "../../contract/internal/launcher-api.js";
import { MAX_SKILL_BYTES, type Skill } from "../../contract/public/agent-skill.js";
import { formatBytes } from "../../util/units.js";

/** Where a repository may keep a skill, the agent's own place first. */
export function skillSearchPaths(agent: string, name: string): string[] {
  const folders = agent === "claude" ? [".claude", ".agents"] : [".agents", ".claude"];
  return folders.map((folder) => `${folder}/skills/${name}/SKILL.md`);
}

function readConfigured(path: string): FileTextOrProblem | undefined {
  const file = lstatSync(path, { throwIfNoEntry: false });
  if (!file) return undefined;
  if (!file.isFile()) return { problem: "is not a regular file" };
  if (file.size > MAX_SKILL_BYTES) return { problem: `is over ${formatBytes(MAX_SKILL_BYTES)}` };
  return { text: readTextFile(path, "invalid_config") };
}

const frontMatterSchema = z.object({ description: withTextKind("prose", z.string()).optional() });

function readFrontMatter(yaml: string): z.output<typeof frontMatterSchema> | undefined {
  try {
    return parseYamlWithSchema(yaml, frontMatterSchema, { name: "SKILL.md", code: "invalid_request" }).value;
  } catch {
    return undefined;
  }
}

/** Skills are shared with tools that forgive invalid YAML, so a description that YAML would spoil is taken as typed. */
function descriptionIn(yaml: string): string {
  const [entry = "", typed = ""] = /^description:(.*?)(?=^\S|$(?!.))/ms.exec(yaml) ?? [];
  const read = readFrontMatter(yaml) ?? readFrontMatter(entry);
  return read ? (read.description ?? "") : typed.replace(/\s+/g, " ");
}

/**
 * Rewrites a skill's front matter, since agents silently skip a skill whose name or description they do not accept.
 * Other keys are removed, since they could add hooks, choose another model or forbid invoking it.
 */
export function normaliseSkill(name: string, text: string): Skill {
  const [head = "", yaml = ""] =
    /^---[ \t]*\r?\n(.*?)^---[ \t]*(?:\r?\n|$)/ms.exec(text.startsWith("---") ? text : "") ?? [];
  const description = descriptionIn(yaml).trim().slice(0, 1000) || name;
  return { name, text: `---\n${stringify({ name, description }, { lineWidth: 0 })}---\n${text.slice(head.length)}` };
}

/** The skill from the files of the user's HEAD, or else from `skills_dir`. */
export function findSkill(
  config: Config,
  name: string,
  paths: string[],
  files: Record<string, FileTextOrProblem>,
): Skill {
  const places = paths.map((path): [string, FileTextOrProblem | undefined] => [path, files[path]]);
  const usable = (file: FileTextOrProblem | undefined): file is { text: string } =>
    file !== undefined && "text" in file;
  if (config.skills_dir && !places.some(([, file]) => usable(file))) {
    const path = join(config.skills_dir, name, "SKILL.md");
    places.push([path, readConfigured(path)]);
  }
  const found = places.map(([, file]) => file).find(usable);
  if (found) return normaliseSkill(name, found.text);
  const reasons = places.map(([path, file]) => `${path} ${file && "problem" in file ? file.problem : "is missing"}`);
  throw new AgentboxError(
    "unknown_skill",
    `There is no skill named ${name} (${reasons.join("; ")}); commit it to the repository${config.executor === "kubernetes" ? "" : ", or put it in skills_dir"}.`,
  );
}
