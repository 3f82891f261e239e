import type { Command } from "commander";
import type { Manifest } from "../backup/archive-format.js";
import { findDataDir } from "../client/find-data-dir.js";
import { AgentboxError } from "../contract/errors.js";
import { resolvePath } from "../util/resolve-path.js";
import { readGlobalFlags } from "./command-helpers.js";

// What `backup` and `restore` have in common.

/** Under sudo, the default config and the default data_dir are root's. */
export function addDataDirFlag(command: Command): Command {
  return command.option("--data-dir <folder>", "The installation's data_dir (default: the config's)");
}

export function resolveDataDirFlag(command: Command): string {
  const { dataDir } = command.opts<{ dataDir?: string }>();
  // As from an unset variable in a script, which must not lead to the config's folder.
  if (dataDir === "")
    throw new AgentboxError("invalid_request", "--data-dir is empty; name a folder, or leave the flag out.");
  return resolvePath(dataDir ?? findDataDir(readGlobalFlags(command).config, process.env));
}

export function resolveBackupFilePath(typed: string): string {
  if (typed !== "-" && !typed.endsWith("/")) return resolvePath(typed);
  const problem = typed === "-" ? "A backup cannot go through a pipe" : `${typed} is a folder's name`;
  throw new AgentboxError("invalid_request", `${problem}; name a file, such as agentbox-backup.tgz.`);
}

export function describeBackup({ tasks, running, created_at, version }: Manifest): string {
  return `tasks and checks: ${tasks}, unfinished: ${running}, as of ${created_at}, from agentbox ${version}`;
}
