import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import type { Command } from "commander";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { globalsOf, report } from "../command.js";
import { onInterrupt } from "../signals.js";
import { startChild } from "../up/child.js";
import { logFileOf } from "../up/log-file.js";
import type { Pids } from "../up/pid-file.js";
import type { Plan } from "../up/prepare.js";
import { prepare } from "../up/prepare.js";
import { Supervisor } from "../up/supervisor.js";

const DETACHED_MAIN = fileURLToPath(new URL("../up/detached-main.js", import.meta.url));

function reportReady(command: Command, { dataDir }: Plan, pids: Pids, log?: string): void {
  const socket = dataDirLayout(dataDir).controlSocket("server");
  const more = log ? `It logs to ${log}; \`agentbox down\` stops it.` : "Ctrl-C stops it.";
  report(command, { socket, pids, log }, `agentbox is ready on ${socket}. ${more}`);
}

async function inForeground(command: Command): Promise<void> {
  const plan = await prepare(globalsOf(command).config);
  const supervisor = new Supervisor(plan);
  reportReady(command, plan, await supervisor.start());
  await supervisor.watch();
}

async function detached(command: Command): Promise<void> {
  const plan = await prepare(globalsOf(command).config);
  const logFile = logFileOf(plan.dataDir);
  mkdirSync(dirname(logFile), { recursive: true, mode: 0o700 });
  const log = openSync(logFile, "a", 0o600);
  const child = startChild<Pids>("supervisor", [DETACHED_MAIN, JSON.stringify(plan)], { log });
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
  reportReady(command, plan, pids, logFile);
}

export function define(command: Command): void {
  command
    .option("-d, --detach", "Return once it is ready, and log to <data_dir>/logs/agentbox.log")
    .action(({ detach }) => (detach ? detached(command) : inForeground(command)));
}
