import type { RemoteModel } from "../../config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import { hideInLogs } from "../../service/logging.js";
import { readKey } from "./keys.js";

const SECRET_HEADER = /auth|key|token|secret|cookie|passw|signature|credential/i;

/** What a model's config adds to each request. */
export interface Credentials {
  key: string | undefined;
  headers: Record<string, string>;
  /** The key, and the header values that are as good as one. */
  secrets: string[];
}

function readVariable(model: string, header: string, variable: string): string {
  const value = process.env[variable]?.trim();
  if (value && /^[ -~]+$/.test(value)) return value;
  const state = value ? "is not one line of ASCII text" : "is not set for the gateway";
  const sentence = `Model ${model} takes its ${header} header from the variable ${variable}, which ${state}; set it and restart agentbox.`;
  throw new AgentboxError("backend_unavailable", sentence);
}

export function readCredentials(name: string, model: RemoteModel): Credentials {
  const key = readKey(name, model);
  const headers: Record<string, string> = {};
  const secrets = key ? [key] : [];
  for (const [header, given] of Object.entries(model.headers ?? {})) {
    const value = typeof given === "string" ? given.trim() : readVariable(name, header, given.env);
    headers[header.toLowerCase()] = value;
    // An echo may leave out the scheme.
    if (value && (typeof given !== "string" || SECRET_HEADER.test(header))) secrets.push(value.replace(/^\w+ +/, ""));
  }
  if (key && model.backend === "anthropic") headers["x-api-key"] = key;
  else if (key) headers.authorization = `Bearer ${key}`;
  for (const secret of secrets) hideInLogs(secret);
  return { key, headers, secrets };
}
