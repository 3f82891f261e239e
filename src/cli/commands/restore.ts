import type { Command } from "commander";
import type { OwnerIds } from "../../backup/archive-format.js";
import { checkBackup, restoreBackup } from "../../backup/restore-backup.js";
import { loadConfigIfAny } from "../../client/find-data-dir.js";
import { findUserIfAny } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import { formatBytes } from "../../util/units.js";
import {
  addDataDirFlag,
  describeBackup,
  resolveBackupFilePath,
  resolveDataDirFlag,
} from "../backup-command-helpers.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { lookUpAccount } from "../service-install/compose.js";
import { runInterruptibly } from "../signals.js";

function requireAccount(name: string): OwnerIds {
  const account = lookUpAccount(name);
  if (account) return account;
  throw new AgentboxError("invalid_request", `There is no account ${name}; give --user a name or UID:GID.`);
}

/** The users' accounts, if the config in force is that of this data_dir. */
function readUserAccounts(command: Command, dataDir: string): (name: string) => OwnerIds | undefined {
  const config = loadConfigIfAny(readGlobalFlags(command).config);
  return (name) => {
    const user = config?.data_dir === dataDir ? findUserIfAny(config, name) : undefined;
    // A config with no `owner` means whoever reads it, which under sudo is root.
    return user?.uid ? user : undefined;
  };
}

async function check(command: Command, file: string, signal: AbortSignal): Promise<void> {
  const { manifest, bytes } = await checkBackup(file, signal);
  const text = `${file} is complete (${describeBackup(manifest)}). Restored, it takes ${formatBytes(bytes)}.`;
  printResult(command, { ...manifest, file, restored_bytes: bytes }, text);
}

async function restore(command: Command, file: string, signal: AbortSignal): Promise<void> {
  const { replace, user } = command.opts<{ replace?: boolean; user?: string }>();
  const dataDir = resolveDataDirFlag(command);
  const account = user === undefined ? undefined : requireAccount(user);
  const accountOfUser = readUserAccounts(command, dataDir);
  const { manifest, replaced } = await restoreBackup({ dataDir, file, replace, account, accountOfUser, signal });
  const lines = [
    `Restored ${file} into ${dataDir} (${describeBackup(manifest)}).`,
    ...(replaced ? [`The earlier state is in ${replaced}. Remove that folder once you no longer need it.`] : []),
    "Put the config and the provider keys in place, then start agentbox.",
  ];
  printResult(command, { ...manifest, file, restored_into: dataDir, replaced }, lines.join("\n"));
}

export default function defineRestoreCommand(command: Command): void {
  addDataDirFlag(command)
    .argument("<file>", "A file that `agentbox backup` wrote")
    .option("--check", "Only read the file, and say whether it is complete")
    .option("--replace", "Move any state that data_dir has into a folder of its own there")
    .option("--user <account>", "Who agentbox runs as, by name or as UID:GID (default: the owner of data_dir)")
    .action((file, flags) =>
      runInterruptibly(command, "The restore was interrupted, and nothing was changed.", (signal) =>
        (flags.check ? check : restore)(command, resolveBackupFilePath(file), signal),
      ),
    );
}
