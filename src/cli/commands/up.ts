import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import type { Command } from "commander";
import { readLoginIfUsable } from "../../client/stored-login.js";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { CA_FILE_VARIABLES, caFileProblems } from "../../service/ca-certificates.js";
import { resolvePath } from "../../util/resolve-path.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { printToStderr } from "../output.js";
import { onInterrupt } from "../signals.js";
import { startChildProcess } from "../up/child-process.js";
import { daemonLogPath } from "../up/daemon-log-file.js";
import type { DaemonPids } from "../up/pid-file.js";
import { prepareToStart, type SupervisorSettings } from "../up/prepare-to-start.js";
import { Supervisor } from "../up/supervisor.js";

const DETACHED_MAIN = fileURLToPath(new URL("../up/detached-supervisor.js", import.meta.url));

function reportReady(command: Command, { dataDir }: SupervisorSettings, pids: DaemonPids, log?: string): void {
  const socket = dataDirLayout(dataDir).controlSocket("server");
  const more = log ? `It logs to ${log}; \`agentbox down\` stops it.` : "Ctrl-C stops it.";
  const login = readLoginIfUsable(process.env);
  if (login) printToStderr(`Tasks go to ${login.url}, where you are logged in, until you give --config or log out.`);
  printResult(command, { socket, pids, log }, `agentbox is ready on ${socket}. ${more}`);
}

/** The daemon runs in `/`, where a relative path would name another file. */
function resolveCaFiles(): void {
  for (const name of CA_FILE_VARIABLES) {
    const file = process.env[name];
    if (file) process.env[name] = resolvePath(file);
  }
  for (const problem of caFileProblems()) printToStderr(`Warning: ${problem}`);
}

async function inForeground(command: Command): Promise<void> {
  const settings = await prepareToStart(readGlobalFlags(command).config);
  const supervisor = new Supervisor(settings);
  reportReady(command, settings, await supervisor.start());
  await supervisor.watch();
}

async function detached(command: Command): Promise<void> {
  const settings = await prepareToStart(readGlobalFlags(command).config);
  const logFile = daemonLogPath(settings.dataDir);
  mkdirSync(dirname(logFile), { recursive: true, mode: 0o700 });
  const log = openSync(logFile, "a", 0o600);
  const child = startChildProcess<DaemonPids>("supervisor", [DETACHED_MAIN, JSON.stringify(settings)], { log });
  closeSync(log);
  onInterrupt((exitCode) => {
    child.process.kill();
    process.exit(exitCode);
  });
  const pids = await child.ready.catch((cause) => {
    if (!hasCode(cause, "interrupted")) throw cause;
    throw new AgentboxError(cause.code, `${cause.message.replace(/\.$/, "")}; see ${logFile}.`, { cause });
  });
  child.process.disconnect();
  child.process.unref();
  reportReady(command, settings, pids, logFile);
}

export default function defineUpCommand(command: Command): void {
  command
    .option("-d, --detach", "Run in the background, and log to <data_dir>/logs/agentbox.log")
    .hook("preAction", resolveCaFiles)
    .action(({ detach }) => (detach ? detached(command) : inForeground(command)));
}
