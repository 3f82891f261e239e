import { join } from "node:path";
import { Argument, type Command } from "commander";
import { type EnvVariables, locateConfig } from "../../config/locate.js";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";
import { shellQuote } from "../../util/shell-quote.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";

/** How a planner starts the MCP server, whatever its own PATH and environment. */
interface Server {
  command: string;
  args: string[];
  env: Record<string, string>;
}

const SKILL = join(PACKAGE_ROOT, "skills", "agentbox");
/** Other variables that say where the daemon is. The API token is a secret, and is never printed. */
const PASSED_ON = ["AGENTBOX_URL", "AGENTBOX_API_TOKEN_FILE", "AGENTBOX_DATA", "XDG_DATA_HOME"];
/** Codex cuts a call at this limit, so it must outlast the default wait of 30 minutes. */
const CODEX_TOOL_TIMEOUT_SECONDS = 3600;

function serverFor(configFlag: string | undefined, env: EnvVariables): Server {
  const config = locateConfig(configFlag, env);
  const isDefault = config === locateConfig(undefined, { HOME: env.HOME });
  return {
    command: process.execPath,
    args: [join(PACKAGE_ROOT, "bin", "agentbox.js"), "mcp", ...(isDefault ? [] : ["--config", config])],
    env: Object.fromEntries(PASSED_ON.flatMap((name) => (env[name] ? [[name, env[name]]] : []))),
  };
}

const copySkill = (folder: string): string => `mkdir -p "${folder}" && cp -R ${shellQuote(SKILL)} "${folder}/"`;

function forClaude({ command, args, env }: Server): string[] {
  const variables = Object.entries(env).flatMap(([name, value]) => ["--env", `${name}=${value}`]);
  const words = ["claude", "mcp", "add", "agentbox", "--scope", "user", ...variables, "--", command, ...args];
  return [
    "# Register the tools with Claude Code, for all your projects:",
    words.map(shellQuote).join(" "),
    "# Install the skill that tells it when and how to delegate:",
    copySkill(`\${CLAUDE_CONFIG_DIR:-$HOME/.claude}/skills`),
  ];
}

/** A JSON string or list of strings is also TOML. */
function forCodex({ command, args, env }: Server): string[] {
  const variables = Object.entries(env).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  return [
    "",
    "# agentbox: this belongs in ~/.codex/config.toml. Install the skill with:",
    `#   ${copySkill(`\${CODEX_HOME:-$HOME/.codex}/skills`)}`,
    "[mcp_servers.agentbox]",
    `command = ${JSON.stringify(command)}`,
    `args = ${JSON.stringify(args)}`,
    ...(variables.length > 0 ? [`env = { ${variables.join(", ")} }`] : []),
    ...(env.AGENTBOX_URL ? ['env_vars = ["AGENTBOX_API_TOKEN"]'] : []),
    `tool_timeout_sec = ${CODEX_TOOL_TIMEOUT_SECONDS}`,
  ];
}

const CLIENTS = { claude: forClaude, codex: forCodex };

export default function defineConnectCommand(command: Command): void {
  command.addArgument(new Argument("<client>", "The MCP client to connect").choices(Object.keys(CLIENTS)));
  command.action((client: keyof typeof CLIENTS) => {
    const server = serverFor(readGlobalFlags(command).config, process.env);
    const registration = CLIENTS[client](server).join("\n");
    printResult(command, { client, ...server, skill: SKILL, registration }, registration);
  });
}
