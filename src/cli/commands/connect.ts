import { join } from "node:path";
import { Argument, type Command } from "commander";
import { findLoginInForce } from "../../client/find-endpoint.js";
import { readLoginIfUsable } from "../../client/stored-login.js";
import { type EnvVariables, locateConfig } from "../../config/locate.js";
import { AgentboxError } from "../../contract/errors.js";
import { CA_FILE_VARIABLES } from "../../service/ca-certificates.js";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";
import { resolvePath } from "../../util/resolve-path.js";
import { shellQuote } from "../../util/shell-quote.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { codexConfigPath, wouldAppendSecondEntry, writeCodexEntry } from "../connect/codex-config-file.js";
import { buildCodexEntry, type McpCommand, renderCodexEntry } from "../connect/codex-entry.js";
import { printToStderr } from "../output.js";

const SKILL = join(PACKAGE_ROOT, "skills", "agentbox");
/** Other variables that say where the daemon is. The API token is a secret, and is never printed. */
const PASSED_ON = ["AGENTBOX_URL", "AGENTBOX_API_TOKEN_FILE", "AGENTBOX_DATA", "XDG_DATA_HOME", "AGENTBOX_UPLOAD"];
/** Those that matter only for a daemon on another host. */
const PASSED_ON_FOR_HOST = ["XDG_CONFIG_HOME", "AGENTBOX_CA_FILE", ...CA_FILE_VARIABLES];

function variablesFor(names: string[], env: EnvVariables): McpCommand["env"] {
  // The planner starts the server in another folder.
  const valueFor = (name: string, value: string): string => (/_(FILE|CERTS)$/.test(name) ? resolvePath(value) : value);
  return Object.fromEntries(names.flatMap((name) => (env[name] ? [[name, valueFor(name, env[name])]] : [])));
}

function serverFor(configFlag: string | undefined, env: EnvVariables): McpCommand {
  const usesLogin = findLoginInForce({ config: configFlag, env }) !== undefined;
  const config = locateConfig(configFlag, env);
  const isDefault = config === locateConfig(undefined, { HOME: env.HOME });
  // Naming a config sets a login aside, so where there is a login, even the default one must be named.
  const namesConfig = !usesLogin && (!isDefault || (!env.AGENTBOX_URL && readLoginIfUsable(env) !== undefined));
  const isRemote = usesLogin || /^https?:/i.test(env.AGENTBOX_URL ?? "");
  return {
    command: process.execPath,
    args: [join(PACKAGE_ROOT, "bin", "agentbox.js"), "mcp", ...(namesConfig ? ["--config", config] : [])],
    env: variablesFor([...PASSED_ON, ...(isRemote ? PASSED_ON_FOR_HOST : [])], env),
    ...(usesLogin && { uses_login: true }),
  };
}

const copySkill = (folder: string): string => `mkdir -p "${folder}" && cp -R ${shellQuote(SKILL)} "${folder}/"`;

function forClaude({ command, args, env }: McpCommand): string[] {
  const variables = Object.entries(env).flatMap(([name, value]) => ["--env", `${name}=${value}`]);
  const words = ["claude", "mcp", "add", "agentbox", "--scope", "user", ...variables, "--", command, ...args];
  return [
    ...(process.platform === "win32" ? ["# Run these in Git Bash, which comes with git."] : []),
    "# Register the tools with Claude Code, for all your projects:",
    words.map(shellQuote).join(" "),
    "# Install the skill that tells it when and how to delegate:",
    copySkill(`\${CLAUDE_CONFIG_DIR:-$HOME/.claude}/skills`),
  ];
}

const COPY_SKILL_FOR_CODEX = copySkill(`\${CODEX_HOME:-$HOME/.codex}/skills`);

function forCodex(server: McpCommand): string[] {
  return [
    "",
    "# agentbox: this belongs in ~/.codex/config.toml, once. `agentbox connect codex --write` adds or updates it.",
    "# Install the skill with:",
    `#   ${COPY_SKILL_FOR_CODEX}`,
    ...renderCodexEntry(buildCodexEntry(server)),
  ];
}

const CLIENTS = { claude: forClaude, codex: forCodex };

function connect(command: Command, client: keyof typeof CLIENTS, { write }: { write?: true }): void {
  if (write && client !== "codex") {
    throw new AgentboxError("invalid_request", "--write is for Codex; run `agentbox connect claude | sh` instead.");
  }
  const server = serverFor(readGlobalFlags(command).config, process.env);
  const registration = CLIENTS[client](server).join("\n");
  const summary = { client, ...server, skill: SKILL, registration };
  const file = codexConfigPath(process.env);
  if (client === "codex" && wouldAppendSecondEntry(file)) {
    writeCodexEntry(file, server);
    printToStderr(`Updated the entry for agentbox in ${file}.`);
  } else if (write) {
    writeCodexEntry(file, server);
    const text = `Registered agentbox in ${file}. Install the skill with:\n  ${COPY_SKILL_FOR_CODEX}`;
    printResult(command, { ...summary, file }, text);
  } else printResult(command, summary, registration);
}

export default function defineConnectCommand(command: Command): void {
  command
    .addArgument(new Argument("<client>", "The MCP client to connect").choices(Object.keys(CLIENTS)))
    .option("--write", "For Codex: add the entry to its config.toml, or update the one that is there")
    .action((client, flags) => connect(command, client, flags));
}
