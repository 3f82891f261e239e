import { type RegistryConfig, registrySecretSource } from "../../config/setup.js";
import { readTextFile } from "../../config/text-file.js";
import { AgentboxError } from "../../contract/errors.js";
import { MIN_SECRET_LENGTH } from "../upstreams/secret-matcher.js";

export interface RegistryLogin {
  /** The value of the Authorization header. */
  header: string;
  /** What must not come back from the registry. */
  secrets: string[];
  /** The secret could be an ordinary word, so by itself it is not looked for: that would damage packages. */
  isShort: boolean;
}

/** Reads a registry's login. A file is read every time, so that its login can be rotated. */
export function readRegistryLogin(name: string, registry: RegistryConfig): RegistryLogin {
  const { variable = "", file } = registrySecretSource(registry);
  const { username } = registry;
  const secret = (file ? readTextFile(file, "invalid_config") : process.env[variable])?.trim();
  if (!secret || !(username ? /^\P{Cc}+$/u : /^[!-~]+$/).test(secret)) {
    const what = username ? "password" : "token";
    const state = secret ? `holds more than a ${what}` : file ? "is empty" : "is not set for the gateway";
    const advice = file ? `put the ${what} alone in that file` : `set it to the ${what} and restart agentbox`;
    const sentence = `The registry ${name} needs a ${what}, but ${file ?? `the variable ${variable}`} ${state}; ${advice}.`;
    throw new AgentboxError("invalid_config", sentence);
  }
  const isShort = secret.length < MIN_SECRET_LENGTH;
  const encoded = username && Buffer.from(`${username}:${secret}`).toString("base64");
  const header = encoded ? `Basic ${encoded}` : `Bearer ${secret}`;
  const parts = [secret, encoded || ""].filter(({ length }) => length >= MIN_SECRET_LENGTH);
  return { header, secrets: [header, ...parts], isShort };
}
