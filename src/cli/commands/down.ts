import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { findDataDir } from "../../client/data-dir.js";
import { AgentboxError } from "../../contract/errors.js";
import { errnoOf } from "../../util/errors.js";
import { globalsOf, report } from "../command.js";
import { findSupervisor, isSupervisor } from "../up/pid-file.js";

/** Longer than the supervisor's grace for its three processes together. */
const STOP_LIMIT_MS = 40_000;

async function stop(dataDir: string, pid: number): Promise<void> {
  try {
    process.kill(pid, "SIGTERM");
  } catch (cause) {
    if (errnoOf(cause) === "ESRCH") return;
    const sentence = `agentbox (pid ${pid}) belongs to another user; run \`agentbox down\` as that user.`;
    throw new AgentboxError("wrong_state", sentence, { cause });
  }
  for (const giveUpAt = Date.now() + STOP_LIMIT_MS; isSupervisor(dataDir, pid); await delay(20)) {
    if (Date.now() > giveUpAt) {
      throw new AgentboxError("wrong_state", `agentbox has not stopped; end it with \`kill -9 ${pid}\`.`);
    }
  }
}

export function define(command: Command): void {
  command.action(async () => {
    const dataDir = findDataDir(globalsOf(command).config, process.env);
    const pid = findSupervisor(dataDir);
    if (pid) await stop(dataDir, pid);
    const text = pid ? "agentbox has stopped." : `No \`agentbox up\` is running on ${dataDir}.`;
    report(command, { stopped: pid !== undefined }, text);
  });
}
