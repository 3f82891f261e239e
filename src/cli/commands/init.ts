import { chownSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { parseConfig } from "../../config/load.js";
import { locateConfig, SYSTEM_CONFIG_PATH } from "../../config/locate.js";
import { AgentboxError } from "../../contract/errors.js";
import { CA_FILE_VARIABLES } from "../../service/ca-certificates.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import { shellQuote } from "../../util/shell-quote.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { detectRegistrySettings } from "../init/detect-registries.js";
import {
  detectHostDefaults,
  type HostDefaults,
  renderInitialConfig,
  SMOKE_MODEL_SCRIPT,
  SMOKE_MODEL_SCRIPT_FILE,
} from "../init/initial-config.js";
import { providerTitleOrHost } from "../init/model-proposal.js";
import { proposeSetupSection, renderSetupSection } from "../init/setup-proposal.js";

const SYSTEM_DATA = "/var/lib/agentbox";

/** Under sudo, a file created in the user's own folder is given to them, so that they can edit it. */
function chownToSudoUser(path: string, { viaSudo, owner }: HostDefaults): void {
  if (viaSudo && statSync(dirname(path)).uid === owner.uid) chownSync(path, owner.uid, owner.gid);
}

function makeFolder(folder: string, host: HostDefaults): void {
  if (existsSync(folder)) return;
  makeFolder(dirname(folder), host);
  mkdirSync(folder);
  chownToSudoUser(folder, host);
}

function write(file: string, text: string, host: HostDefaults): void {
  try {
    makeFolder(dirname(file), host);
    writeFileSync(file, text);
    chownToSudoUser(file, host);
  } catch (cause) {
    const problem = errnoCode(cause) === "EACCES" ? "permission is denied" : errorMessage(cause);
    const sentence = `Cannot write ${file}: ${problem}; choose another place with --config.`;
    throw new AgentboxError("invalid_config", sentence, { cause });
  }
}

function checkProposal(text: string, file: string): void {
  try {
    parseConfig(text, file, {});
  } catch (cause) {
    const problem = errorMessage((cause as Error).cause ?? cause).replace(/\.$/, "");
    const sentence = `No config was written, because ${problem}; AGENTBOX_DATA and AGENTBOX_REPOS_ROOT choose other folders.`;
    throw new AgentboxError("invalid_config", sentence, { cause });
  }
}

function nextCommands({ models, viaSudo }: HostDefaults, named: string | undefined): string[] {
  const [sudo, config] = [viaSudo ? "sudo " : "", named ? ` --config ${shellQuote(named)}` : ""];
  const needed = [
    ...models.map(({ keyVariable }) => keyVariable),
    ...CA_FILE_VARIABLES.filter((name) => process.env[name]),
  ];
  const keep = viaSudo && needed.length > 0 ? `--preserve-env=${needed.join(",")} ` : "";
  const task = models.length > 0 ? "Describe the change that you want" : "Show that the sandbox works";
  return [
    `${sudo}${keep}agentbox up --detach${config}`,
    ...models.map(({ name }) => `${sudo}agentbox models probe ${name}${config}`),
    `${sudo}agentbox delegate "${task}"${config}`,
  ];
}

function describeModels({ models, notes }: HostDefaults): string[] {
  if (models.length === 0) {
    return [
      ...notes,
      "No usable provider key was found, so the only model is smoke, a fixed script. The config shows how to add a real one.",
    ];
  }
  const lines = models.map((model, at) => {
    const { name, deployment, modelName, keyVariable } = model;
    return `  ${name}${at === 0 ? " (the default)" : ""}: ${deployment ?? modelName} at ${providerTitleOrHost(model)}, with the key in ${keyVariable}`;
  });
  return [
    "These models were added. Check their prices in the config, and try each with `agentbox models probe NAME`.",
    ...lines,
    ...notes,
  ];
}

type Flags = { force?: true; system?: true; offline?: true };

async function init(command: Command, { force, system, offline }: Flags): Promise<void> {
  const flag = readGlobalFlags(command).config;
  const env = system
    ? { AGENTBOX_CONFIG: SYSTEM_CONFIG_PATH, AGENTBOX_DATA: SYSTEM_DATA, ...process.env }
    : process.env;
  const file = locateConfig(flag, env);
  if (existsSync(file) && !force) {
    throw new AgentboxError("invalid_state", `${file} already exists; edit it, or replace it with --force.`);
  }
  const host = detectHostDefaults(env, process.cwd(), { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 });
  const setup = proposeSetupSection(await detectRegistrySettings(process.env, { offline }));
  const text = renderInitialConfig(host, renderSetupSection(setup));
  checkProposal(text, file);
  const turnsFile = join(dirname(file), SMOKE_MODEL_SCRIPT_FILE);
  if (force || !existsSync(turnsFile)) write(turnsFile, SMOKE_MODEL_SCRIPT, host);
  write(file, text, host);

  const next = system
    ? [`${host.viaSudo ? "sudo " : ""}agentbox service install --config ${shellQuote(file)}`]
    : nextCommands(host, flag && file);
  const lines = [
    `Wrote ${file}.`,
    `Repositories inside ${host.reposRoot.join(" and ")} can be worked on (repos_root).`,
    setup.hosts.length > 0
      ? `Dependencies are installed from ${setup.hosts.join(", ")} and nowhere else (setup.allow_hosts).`
      : "No package registry was found, so dependencies cannot be installed until setup.allow_hosts names one.",
    ...describeModels(host),
    system ? "\nNext, once you have edited it:" : "\nNext, inside a repository:",
    ...next.map((line) => `  ${line}`),
  ];
  const summary = {
    config: file,
    data_dir: host.dataDir,
    repos_root: host.reposRoot,
    owner: host.owner,
    models: host.models.map(({ name }) => name),
    notes: host.notes,
    next,
  };
  printResult(command, summary, lines.join("\n"));
}

export default function defineInitCommand(command: Command): void {
  command
    .option("--force", "Overwrite an existing config")
    .option("--system", `For a system service: write ${SYSTEM_CONFIG_PATH}, with its data in ${SYSTEM_DATA}`)
    .option("--offline", "Do not contact package registries to find their download hosts")
    .action((flags) => init(command, flags));
}
