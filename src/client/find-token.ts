import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { type EnvVariables, xdgFolder } from "../config/locate.js";
import { isWellFormedToken } from "../config/read-secret.js";
import { cannotReadError, decodeTextOrThrow } from "../config/text-file.js";
import { AgentboxError } from "../contract/errors.js";
import { hasErrnoCode } from "../util/errors.js";
import { resolvePath } from "../util/resolve-path.js";

export function parseToken(text: string, source: string): string | undefined {
  const token = text.trim();
  if (!token || isWellFormedToken(token)) return token || undefined;
  throw new AgentboxError("invalid_config", `${source} must hold a token and nothing else.`);
}

/** The text of a file that holds a token. Undefined if it is not there and not `required`. */
export function readPrivateFile(path: string, required: boolean): string | undefined {
  let mode: number;
  let data: Buffer;
  try {
    mode = statSync(path).mode;
    if (!required && (mode & 0o170000) !== 0o100000) return undefined;
    data = readFileSync(path);
  } catch (cause) {
    // Under sudo or in a service, HOME may be a folder that this user cannot enter.
    if (!required && hasErrnoCode(cause, "ENOENT", "ENOTDIR", "EACCES")) return undefined;
    throw cannotReadError(path, "invalid_config", cause);
  }
  // Windows has access lists instead, and reports every file as open to all.
  if (process.platform !== "win32" && mode & 0o077) {
    throw new AgentboxError("invalid_config", `Other users can access the token in ${path}; run \`chmod 600\` on it.`);
  }
  return decodeTextOrThrow(data, path, "invalid_config");
}

function readTokenFile(path: string, required: boolean): string | undefined {
  return parseToken(readPrivateFile(path, required) ?? "", path);
}

/** The token that the caller names: the one given, `AGENTBOX_API_TOKEN`, or that in `AGENTBOX_API_TOKEN_FILE`. */
export function findGivenOrEnvToken(given: string | undefined, env: EnvVariables): string | undefined {
  if (given !== undefined) return parseToken(given, "The option token");
  const file = env.AGENTBOX_API_TOKEN_FILE;
  return (
    parseToken(env.AGENTBOX_API_TOKEN ?? "", "AGENTBOX_API_TOKEN") ??
    (file ? readTokenFile(resolvePath(file), true) : undefined)
  );
}

/** The token that the caller names, or else the login's, or else what the private file `token` holds. */
export function findApiToken(given: string | undefined, env: EnvVariables, loginToken?: string): string | undefined {
  const named = findGivenOrEnvToken(given, env);
  if (named || given !== undefined || env.AGENTBOX_API_TOKEN_FILE) return named;
  return loginToken ?? readTokenFile(join(xdgFolder("config", env), "token"), false);
}
