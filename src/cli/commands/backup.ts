import type { Command } from "commander";
import { createBackup } from "../../backup/create-backup.js";
import { formatBytes } from "../../util/units.js";
import {
  addDataDirFlag,
  describeBackup,
  resolveBackupFilePath,
  resolveDataDirFlag,
} from "../backup-command-helpers.js";
import { printResult } from "../command-helpers.js";
import { printToStderr } from "../output.js";
import { runInterruptibly } from "../signals.js";

const NOTE =
  "It holds source code and prompts. The config and the provider keys are not in it, so keep a copy of those.";

export default function defineBackupCommand(command: Command): void {
  addDataDirFlag(command)
    .argument("<file>", "The file to write, such as agentbox-backup.tgz")
    .option("--force", "Replace the file if it exists, once the new backup is complete")
    .action((file, { force }) =>
      runInterruptibly(command, "The backup was interrupted, and no file was written.", async (signal) => {
        const made = await createBackup({
          dataDir: resolveDataDirFlag(command),
          file: resolveBackupFilePath(file),
          force,
          signal,
        });
        for (const path of made.left_out)
          printToStderr(
            `Left out ${JSON.stringify(path)}: it is a very large sparse file or a link that agentbox did not make, or its path is too long.`,
          );
        printResult(
          command,
          made,
          `Wrote ${made.file}, ${formatBytes(made.bytes)} (${describeBackup(made)}).\n${NOTE}`,
        );
      }),
    );
}
