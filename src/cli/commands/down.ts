import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { findDataDir } from "../../client/find-data-dir.js";
import { AgentboxError } from "../../contract/errors.js";
import { errnoCode } from "../../util/errors.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { findSupervisorPid, isSupervisorPid } from "../up/pid-file.js";

/** Longer than the supervisor's grace for its three processes together. */
const STOP_LIMIT_MS = 40_000;

async function stop(dataDir: string, pid: number): Promise<void> {
  try {
    process.kill(pid, "SIGTERM");
  } catch (cause) {
    if (errnoCode(cause) === "ESRCH") return;
    const sentence = `agentbox (pid ${pid}) belongs to another user; run \`agentbox down\` as that user.`;
    throw new AgentboxError("wrong_state", sentence, { cause });
  }
  for (const giveUpAt = Date.now() + STOP_LIMIT_MS; isSupervisorPid(dataDir, pid); await delay(20)) {
    if (Date.now() > giveUpAt) {
      throw new AgentboxError("wrong_state", `agentbox has not stopped; end it with \`kill -9 ${pid}\`.`);
    }
  }
}

export default function defineDownCommand(command: Command): void {
  command.action(async () => {
    const dataDir = findDataDir(readGlobalFlags(command).config, process.env);
    const pid = findSupervisorPid(dataDir);
    if (pid) await stop(dataDir, pid);
    const text = pid ? "agentbox has stopped." : `No \`agentbox up\` is running on ${dataDir}.`;
    printResult(command, { stopped: pid !== undefined }, text);
  });
}
