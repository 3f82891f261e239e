import { readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout, type ServiceName } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import { errnoCode } from "../../util/errors.js";

/** A process that is being restarted has no entry. */
export type DaemonPids = { up: number } & { [Name in ServiceName]?: number | undefined };

const pidFile = (dataDir: string): string => join(dataDirLayout(dataDir).controlDir, "up.json");
export const supervisorLockPath = (dataDir: string): string => join(dataDirLayout(dataDir).controlDir, "up.lock");

export function writePidFile(dataDir: string, pids: DaemonPids): void {
  const file = pidFile(dataDir);
  writeFileSync(`${file}.tmp`, `${JSON.stringify(pids)}\n`);
  renameSync(`${file}.tmp`, file);
}

export function removePidFile(dataDir: string): void {
  rmSync(pidFile(dataDir), { force: true });
}

export function alreadyRunningError(dataDir: string): AgentboxError {
  const sentence = `agentbox is already running on ${dataDir}; stop it with \`agentbox down\`, or use another data_dir.`;
  return new AgentboxError("already_running", sentence);
}

/** Whether this pid is the folder's supervisor now. Pids are reused, but only that process has the lock open. */
export function isSupervisorPid(dataDir: string, pid: number): boolean {
  try {
    const lock = statSync(supervisorLockPath(dataDir));
    return readdirSync(`/proc/${pid}/fd`).some((fd) => {
      const open = statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false });
      return open?.ino === lock.ino && open.dev === lock.dev;
    });
  } catch (error) {
    if (errnoCode(error) !== "EACCES") return false;
    // Another user's process cannot be looked into. Assume that it is ours if that user wrote the pid file.
    const ownerOf = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.uid;
    const owner = ownerOf(`/proc/${pid}`);
    return owner !== undefined && owner !== process.getuid?.() && owner === ownerOf(pidFile(dataDir));
  }
}

/** The pid of the `agentbox up` that runs on this data folder, if one does. */
export function findSupervisorPid(dataDir: string): number | undefined {
  let pid: unknown;
  try {
    pid = JSON.parse(readFileSync(pidFile(dataDir), "utf8")).up;
  } catch (cause) {
    if (errnoCode(cause) !== "EACCES") return undefined;
    const sentence = `Permission to look into ${dataDir} is denied; run this as the user who runs \`agentbox up\`.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  }
  return typeof pid === "number" && pid > 0 && isSupervisorPid(dataDir, pid) ? pid : undefined;
}
