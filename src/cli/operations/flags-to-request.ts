import { readTextInput } from "../../client/read-text.js";
import { AgentboxError } from "../../contract/errors.js";
import { looksLikeGitUrl } from "../../contract/git-url.js";
import { errorMessage } from "../../util/errors.js";
import { resolveHostPath } from "../../util/resolve-path.js";
import { FIELDS_READABLE_FROM_FILE, type RequestField, toFlagName } from "./request-flags.js";

type Values = Record<string, unknown>;

const invalidRequest = (sentence: string): AgentboxError => new AgentboxError("invalid_request", sentence);

export function resolveFolderFlag(folder: string): string {
  if (folder === "") throw invalidRequest("--repo is empty; name a folder, or leave it out for the current one.");
  if (looksLikeGitUrl(folder)) throw invalidRequest("--repo takes a folder; give a git URL as --repo-url (repo_url).");
  try {
    return resolveHostPath(folder);
  } catch {
    throw invalidRequest(
      "The current folder no longer exists; change to the repository, or give --repo an absolute path.",
    );
  }
}

async function readSchemaFile(path: string): Promise<unknown> {
  if (path.trimStart().startsWith("{")) throw invalidRequest("--json-schema is not valid JSON.");
  const text = await readTextInput(path);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalidRequest(`${path} is not valid JSON: ${errorMessage(error)}.`);
  }
}

/** The text of a task is optional only where the forge gives it. */
function isMissing(name: string, required: boolean, request: Values): boolean {
  if (name in request) return false;
  return FIELDS_READABLE_FROM_FILE.includes(name) ? !("from_issue" in request || request.from_review) : required;
}

/** Joins the argument and the flags into a request, with files read and the repository's path made absolute. */
export async function flagsToRequest(fields: RequestField[], flags: Values, argument: Values): Promise<Values> {
  const request = { ...flags };
  for (const [name, value] of Object.entries(argument)) {
    if (name in request) throw invalidRequest(`Give the ${name} once: as an argument or with ${toFlagName(name)}.`);
    if (FIELDS_READABLE_FROM_FILE.includes(name) && value === "-" && !(`${name}_file` in request))
      request[`${name}_file`] = value;
    else request[name] = value;
  }
  for (const { name, required } of fields) {
    const file = request[`${name}_file`];
    if (typeof file === "string") {
      if (name in request) throw invalidRequest(`Give the ${name} once: as text or with ${toFlagName(name)}-file.`);
      delete request[`${name}_file`];
      request[name] = await readTextInput(file);
    }
    if (name === "repo_path" && "repo_url" in request && !(name in request)) continue;
    if (name === "repo_path" && (required || name in request))
      request[name] = resolveFolderFlag(String(request[name] ?? "."));
    if (isMissing(name, required, request)) {
      const orFile = FIELDS_READABLE_FROM_FILE.includes(name) ? ` or ${toFlagName(name)}-file` : "";
      throw invalidRequest(`The ${name} is missing; give it with ${toFlagName(name)}${orFile}.`);
    }
  }
  if (request.python_env) request.python_env = resolveFolderFlag(String(request.python_env));
  if (typeof request.json_schema === "string") request.json_schema = await readSchemaFile(request.json_schema);
  return request;
}
