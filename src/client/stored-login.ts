import { mkdirSync, unlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { type EnvVariables, xdgFolder } from "../config/locate.js";
import { AgentboxError } from "../contract/errors.js";
import { errorMessage, hasErrnoCode } from "../util/errors.js";
import { writeFileDurably } from "../util/files.js";
import { objectOrEmpty } from "../util/json.js";
import { readPrivateFile } from "./find-token.js";
import { originOf } from "./network-endpoint.js";

/** What `agentbox login` stores. */
export interface Login {
  /** An origin. The token goes to no other. */
  url: string;
  token: string;
  /** The authorities to trust for this address, in PEM form. */
  ca?: string | undefined;
}

export const loginPath = (env: EnvVariables): string => join(xdgFolder("config", env), "login.json");

function parseLogin(text: string): Login | undefined {
  try {
    const { url, token, ca } = objectOrEmpty(JSON.parse(text));
    const origin = typeof url === "string" && originOf(url);
    if (!origin || typeof token !== "string" || !/^[!-~]+$/.test(token)) return undefined;
    return ca === undefined || typeof ca === "string" ? { url: origin, token, ca } : undefined;
  } catch {
    return undefined;
  }
}

export function readLogin(env: EnvVariables): Login | undefined {
  const path = loginPath(env);
  const text = readPrivateFile(path, false);
  const login = text === undefined ? undefined : parseLogin(text);
  if (login || text === undefined) return login;
  const sentence = `The login in ${path} is damaged; run \`agentbox login\` again, or \`agentbox logout\`.`;
  throw new AgentboxError("invalid_config", sentence);
}

/** For when nothing depends on the login, so that a damaged one is no obstacle. */
export function readLoginIfUsable(env: EnvVariables): Login | undefined {
  try {
    return readLogin(env);
  } catch {
    return undefined;
  }
}

function cannotChangeError(path: string, cause: unknown): AgentboxError {
  const sentence = `${path} cannot be changed (${errorMessage(cause)}); fix that, or set XDG_CONFIG_HOME to a folder of yours.`;
  return new AgentboxError("invalid_state", sentence, { cause });
}

export function saveLogin(login: Login, env: EnvVariables): void {
  const path = loginPath(env);
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileDurably(path, `${JSON.stringify(login, null, 2)}\n`);
  } catch (cause) {
    throw cannotChangeError(path, cause);
  }
}

/** False if there was none. */
export function removeLogin(env: EnvVariables): boolean {
  try {
    unlinkSync(loginPath(env));
    return true;
  } catch (cause) {
    if (hasErrnoCode(cause, "ENOENT", "ENOTDIR")) return false;
    throw cannotChangeError(loginPath(env), cause);
  }
}
