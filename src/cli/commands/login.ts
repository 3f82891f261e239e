import type { Command } from "commander";
import { readCaFileIfGiven } from "../../client/find-endpoint.js";
import { originOf } from "../../client/network-endpoint.js";
import { type Login, loginPath, readLogin, readLoginIfUsable, saveLogin } from "../../client/stored-login.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { printResult } from "../command-helpers.js";
import { parseAddress } from "../login/parse-address.js";
import { readToken } from "../login/read-token.js";
import { findDaemonOrigin, tryLogin } from "../login/try-address.js";
import { printToStderr } from "../output.js";

interface Flags {
  ca?: string;
  allowHttp?: boolean;
  tokenStdin?: boolean;
}

function warnOfOverrides({ url, token }: Login): void {
  const { AGENTBOX_URL, AGENTBOX_CONFIG, AGENTBOX_DATA, AGENTBOX_API_TOKEN } = process.env;
  const overrides = {
    AGENTBOX_URL: AGENTBOX_URL && originOf(AGENTBOX_URL) !== url,
    AGENTBOX_CONFIG: AGENTBOX_CONFIG && !AGENTBOX_URL,
    AGENTBOX_DATA: AGENTBOX_DATA && !AGENTBOX_URL,
    AGENTBOX_API_TOKEN: AGENTBOX_API_TOKEN?.trim() && AGENTBOX_API_TOKEN.trim() !== token,
  };
  for (const [name, isSet] of Object.entries(overrides)) {
    if (isSet) printToStderr(`Warning: ${name} is set, and is used instead of this login until you unset it.`);
  }
}

async function logIn(command: Command, typed: string, flags: Flags): Promise<void> {
  const { env } = process;
  const address = parseAddress(typed, Boolean(flags.allowHttp));
  const earlier = readLoginIfUsable(env);
  const named = readCaFileIfGiven(flags.ca, env, "--ca");
  // A new token for the same host needs no --ca again.
  const authorities = named ?? (earlier?.url === address.origin ? earlier.ca : undefined);
  const url = await findDaemonOrigin(address, authorities).catch((cause) => {
    if (named || !authorities || !hasCode(cause, "daemon_unavailable")) throw cause;
    const note = "The authority of your earlier login was used; `agentbox logout` forgets it.";
    throw new AgentboxError(cause.code, `${cause.message} ${note}`, { cause });
  });
  const token = await readToken(url, Boolean(flags.tokenStdin));
  const login = { url, token, ca: url.startsWith("https:") ? authorities : undefined };
  await tryLogin(login);
  saveLogin(login, env);
  warnOfOverrides(login);
  const replaced = earlier && earlier.url !== url ? `, in place of ${earlier.url}` : "";
  const file = loginPath(env);
  printResult(command, { url, file }, `You are logged in to ${url}${replaced}. The token is in ${file}.`);
}

async function showLogin(command: Command): Promise<void> {
  const login = readLogin(process.env);
  if (!login) throw new AgentboxError("invalid_request", "You are not logged in; run `agentbox login URL`.");
  await tryLogin(login);
  warnOfOverrides(login);
  printResult(command, { url: login.url, file: loginPath(process.env) }, `You are logged in to ${login.url}.`);
}

export default function defineLoginCommand(command: Command): void {
  command
    .argument("[url]", "The host's address, such as gpu.example.org:8787; leave it out to check the stored login")
    .option(
      "--ca <file>",
      "Trust the certificate authority in this PEM file, for this host (default: AGENTBOX_CA_FILE)",
    )
    .option("--allow-http", "Accept an address without TLS beyond loopback")
    .option("--token-stdin", "Read the token from stdin, even if AGENTBOX_API_TOKEN is set")
    .action((url, flags) => (url === undefined ? showLogin(command) : logIn(command, url, flags)));
}
