import { statSync } from "node:fs";
import { readTextInput } from "../client/read-text.js";
import { AgentboxError } from "../contract/errors.js";
import { resolvePath } from "../util/resolve-path.js";

type Arguments = Record<string, unknown>;

const invalidRequest = (sentence: string): AgentboxError => new AgentboxError("invalid_request", sentence);

/** Replaces `prompt_file` by the `prompt` that it holds. The file is read here, with the caller's own rights. */
export async function inlinePromptFile(
  { prompt_file: file, ...request }: Arguments,
  folder: string,
): Promise<Arguments> {
  if ((file === undefined) === (request.prompt === undefined))
    throw invalidRequest("Give exactly one of prompt and prompt_file.");
  if (file === undefined) return request;
  const path = typeof file === "string" && file !== "-" && resolvePath(file, folder);
  // stdin carries the protocol, so it must not be read under any name, such as /dev/stdin.
  if (!path || statSync(path, { throwIfNoEntry: false })?.isFile() === false) {
    throw invalidRequest("prompt_file must be the path of a regular file.");
  }
  return { ...request, prompt: await readTextInput(path) };
}
