import { readTextFile } from "../../config/text-file.js";
import { AgentboxError } from "../../contract/errors.js";
import { MIN_SECRET_LENGTH, REDACTED, Secrets } from "./secrets.js";

export interface KeySource {
  api_key_env?: string | undefined;
  api_key_file?: string | undefined;
}

/** Reads a model's key, if it is configured with one. A file is read every time, so that its key can be rotated. */
export function readKey(model: string, { api_key_env: variable, api_key_file: file }: KeySource): string | undefined {
  if (!variable && !file) return undefined;
  const key = (file ? readTextFile(file, "backend_unavailable") : process.env[variable ?? ""])?.trim();
  if (key && /^[!-~]+$/.test(key)) return key;
  const place = file ?? `the variable ${variable}`;
  const advice = file ? "put the key alone in that file" : "set it to the key and restart agentbox";
  const state = key ? "holds more than a key" : file ? "is empty" : "is not set for the gateway";
  throw new AgentboxError("backend_unavailable", `Model ${model} needs a key, but ${place} ${state}; ${advice}.`);
}

/** Takes a key out of an error's text, as it is and as JSON or a URL would spell it. */
export function redactError(text: string, key: string | undefined): string {
  return key ? new Secrets([key]).redact(text) : text;
}

/** The same for a model's reply, which a placeholder key must not damage. */
export function redactReply(text: string, key: string | undefined): string {
  return key && key.length >= MIN_SECRET_LENGTH ? text.replaceAll(key, REDACTED) : text;
}
