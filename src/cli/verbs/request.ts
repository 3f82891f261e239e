import { readText } from "../../client/read-text.js";
import { AgentboxError } from "../../contract/errors.js";
import { messageOf } from "../../util/errors.js";
import { resolvePath } from "../../util/resolve-path.js";
import type { Field } from "./fields.js";
import { FILE_FIELDS, flagOf } from "./flags.js";

type Values = Record<string, unknown>;

const mistake = (sentence: string): AgentboxError => new AgentboxError("invalid_request", sentence);

function absolute(folder: string): string {
  if (folder === "") throw mistake("--repo is empty; name a folder, or leave it out for the current one.");
  try {
    return resolvePath(folder);
  } catch {
    throw mistake("The current folder no longer exists; change to the repository, or give --repo an absolute path.");
  }
}

async function readSchemaFile(path: string): Promise<unknown> {
  if (path.trimStart().startsWith("{")) throw mistake("--json-schema is not valid JSON.");
  const text = await readText(path);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw mistake(`${path} is not valid JSON: ${messageOf(error)}.`);
  }
}

/** Joins the argument and the flags into a request, with files read and the repository's path made absolute. */
export async function buildRequest(fields: Field[], flags: Values, argument: Values): Promise<Values> {
  const request = { ...flags };
  for (const [name, value] of Object.entries(argument)) {
    if (name in request) throw mistake(`Give the ${name} once: as an argument or with ${flagOf(name)}.`);
    if (FILE_FIELDS.includes(name) && value === "-" && !(`${name}_file` in request)) request[`${name}_file`] = value;
    else request[name] = value;
  }
  for (const { name, required } of fields) {
    const file = request[`${name}_file`];
    if (typeof file === "string") {
      if (name in request) throw mistake(`Give the ${name} once: as text or with ${flagOf(name)}-file.`);
      delete request[`${name}_file`];
      request[name] = await readText(file);
    }
    if (name === "repo_path" && (required || name in request)) request[name] = absolute(String(request[name] ?? "."));
    if (required && !(name in request)) {
      const orFile = FILE_FIELDS.includes(name) ? ` or ${flagOf(name)}-file` : "";
      throw mistake(`The ${name} is missing; give it with ${flagOf(name)}${orFile}.`);
    }
  }
  if (request.python_env) request.python_env = absolute(String(request.python_env));
  if (typeof request.json_schema === "string") request.json_schema = await readSchemaFile(request.json_schema);
  return request;
}
