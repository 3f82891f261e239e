import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { dataDirLayout } from "../config/data-dir-layout.js";
import { type EnvVariables, locateConfig, SYSTEM_CONFIG_PATH } from "../config/locate.js";
import { readCaCertificates } from "../config/pem-file.js";
import { AgentboxError, hasCode } from "../contract/errors.js";
import type { Endpoint } from "../rpc/client.js";
import { errnoCode, errorMessage } from "../util/errors.js";
import { resolvePath } from "../util/resolve-path.js";
import { findDataDir, hasConfig } from "./find-data-dir.js";
import { findApiToken } from "./find-token.js";
import { networkEndpoint, originOf } from "./network-endpoint.js";
import { type Login, readLogin, readLoginIfUsable } from "./stored-login.js";

export interface EndpointOptions {
  /** `unix:/path/api.sock`, or an `http://` or `https://` origin. Default: `AGENTBOX_URL`, else the login's, else the local socket. */
  url?: string | undefined;
  /** Default: `AGENTBOX_API_TOKEN`, else the file `AGENTBOX_API_TOKEN_FILE`, else the login's or `~/.config/agentbox/token`. */
  token?: string | undefined;
  /** A PEM file of the authorities to trust for `https://`. Default: `AGENTBOX_CA_FILE`, else the login's. */
  caFile?: string | undefined;
  /** The config file that names the data folder. It sets a login aside. */
  config?: string | undefined;
  /** Default: `process.env`. */
  env?: EnvVariables | undefined;
}

function describeUnreachable(place: string, howToStart: string): Endpoint["unreachable"] {
  return (cause) => {
    const code = errnoCode(cause) ?? "";
    if (["ENOENT", "ENOTDIR", "ECONNREFUSED"].includes(code))
      return `agentbox is not running on ${place}; ${howToStart}.`;
    if (["EACCES", "EPERM"].includes(code))
      return `Permission to use ${place} is denied; run this as the user who runs agentbox, or as one of its group who may pass through each folder above the socket.`;
    return `The call to agentbox on ${place} broke off (${errorMessage(cause).split("\n")[0]}); check that it runs.`;
  };
}

function endpointAt(url: string, ca: string | undefined, fromLogin: boolean): Endpoint {
  const start = fromLogin
    ? "ask its admin to start it, or run `agentbox logout` to stop using that host"
    : "start it, or correct AGENTBOX_URL";
  const socketPath = /^unix:\/*(\/.+)$/.exec(url)?.[1];
  if (socketPath) return { connection: { socketPath }, unreachable: describeUnreachable(socketPath, start) };
  const origin = originOf(url);
  if (!origin) {
    const sentence = "AGENTBOX_URL must be unix:/path/to/api.sock, or http(s)://host:port with no path or password.";
    throw new AgentboxError("invalid_config", sentence);
  }
  const trust = fromLogin
    ? `run \`agentbox login ${origin} --ca FILE\` with its authority's PEM file`
    : "set AGENTBOX_CA_FILE to its authority's PEM file";
  return networkEndpoint(origin, ca, { start, trust });
}

/** Where a system service listens, unless its config says otherwise. */
const SYSTEM_SOCKET = dataDirLayout("/var/lib/agentbox").controlSocket("server");

/** The users of a system service may be unable to read its config, or even to see it. */
function findSocket(config: string | undefined, env: EnvVariables, isSetUp: boolean): string {
  try {
    const own = dataDirLayout(findDataDir(config, env)).controlSocket("server");
    return !isSetUp && !existsSync(own) && existsSync(SYSTEM_SOCKET) ? SYSTEM_SOCKET : own;
  } catch (error) {
    if (!hasCode(error, "invalid_config") || errnoCode(error.cause) !== "EACCES") throw error;
    if (dirname(locateConfig(config, env)) === dirname(SYSTEM_CONFIG_PATH) && existsSync(SYSTEM_SOCKET))
      return SYSTEM_SOCKET;
    const sentence = `${error.message} Set AGENTBOX_URL to unix:<data_dir>/run/api.sock, and no config is needed.`;
    throw new AgentboxError("invalid_config", sentence, { cause: error });
  }
}

function localEndpoint(config: string | undefined, env: EnvVariables): Endpoint {
  if (process.platform !== "linux") {
    const sentence =
      "The agentbox daemon needs Linux, so it does not run on this machine; run `agentbox login URL` to use a Linux host, and name no local config.";
    throw new AgentboxError("invalid_config", sentence);
  }
  const isSetUp = Boolean(env.AGENTBOX_DATA) || hasConfig(config, env);
  const socketPath = findSocket(config, env, isSetUp);
  const advice = isSetUp ? "start it with `agentbox up --detach`" : "run `agentbox init`, then `agentbox up --detach`";
  return { connection: { socketPath }, unreachable: describeUnreachable(socketPath, advice) };
}

/** The stored login, unless the caller names another address or a local installation. */
export function findLoginInForce({ env = process.env, ...options }: EndpointOptions): Login | undefined {
  const url = options.url || env.AGENTBOX_URL;
  if (!url) return options.config || env.AGENTBOX_CONFIG || env.AGENTBOX_DATA ? undefined : readLogin(env);
  const login = readLoginIfUsable(env);
  return login && login.url === originOf(url) ? login : undefined;
}

/** The authorities that the caller names, as PEM. */
export function readCaFileIfGiven(file: string | undefined, env: EnvVariables, what: string): string | undefined {
  const path = file || env.AGENTBOX_CA_FILE;
  return path ? readCaCertificates(resolvePath(path), file ? what : "AGENTBOX_CA_FILE") : undefined;
}

export interface FoundEndpoint extends Endpoint {
  /** Whether this is the address that `agentbox login` stored. */
  fromLogin: boolean;
}

export function findEndpoint({ env = process.env, ...options }: EndpointOptions): FoundEndpoint {
  const login = findLoginInForce({ env, ...options });
  const fromLogin = login !== undefined;
  const url = login?.url ?? (options.url || env.AGENTBOX_URL);
  const token = findApiToken(options.token, env, login?.token);
  const hasTls = url && originOf(url)?.startsWith("https:");
  const ca = hasTls ? (readCaFileIfGiven(options.caFile, env, "The option caFile") ?? login?.ca) : undefined;
  const endpoint = url ? endpointAt(url, ca, fromLogin) : localEndpoint(options.config, env);
  return { ...endpoint, fromLogin, ...(token && { headers: { authorization: `Bearer ${token}` } }) };
}
