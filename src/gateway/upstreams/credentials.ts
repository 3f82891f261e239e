import type { RemoteModel } from "../../config/models.js";
import type { ProviderPreset } from "../../config/providers.js";
import { readSecret } from "../../config/read-secret.js";
import { AgentboxError } from "../../contract/errors.js";
import { addSecretToRedact } from "../../service/logging.js";

type KeyConfig = Pick<RemoteModel, "api_key_env" | "api_key_file">;

/** Reads a model's key, if it is configured with one. */
export function readApiKey(
  model: string,
  { api_key_env: variable, api_key_file: file }: KeyConfig,
): string | undefined {
  return variable || file ? readSecret(`Model ${model}`, "key", { variable, file }, "backend_unavailable") : undefined;
}

const JSON_WEB_TOKEN = /^eyJ[\w-]+\.[\w-]+\.[\w-]+$/;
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

/** `provider` is the model's preset, which takes too long to find again for each request. */
export function readCredentials(name: string, model: RemoteModel, provider?: ProviderPreset): Credentials {
  const key = readApiKey(name, model);
  const headers: Record<string, string> = {};
  const secrets = key ? [key] : [];
  for (const [header, given] of Object.entries(model.headers ?? {})) {
    const value = typeof given === "string" ? given.trim() : readVariable(name, header, given.env);
    headers[header.toLowerCase()] = value;
    // A server that echoes the header may leave out the scheme, such as `Bearer`.
    if (value && (typeof given !== "string" || SECRET_HEADER.test(header))) secrets.push(value.replace(/^\w+ +/, ""));
  }
  // Azure takes a key in a header of its own, but an Entra token only as a bearer token.
  const providerHeader = key && JSON_WEB_TOKEN.test(key) ? undefined : provider?.quirks.keyHeader;
  const keyHeader = model.backend === "anthropic" ? "x-api-key" : providerHeader;
  if (key && keyHeader) headers[keyHeader] = key;
  else if (key) headers.authorization = `Bearer ${key}`;
  for (const secret of secrets) addSecretToRedact(secret);
  return { key, headers, secrets };
}
