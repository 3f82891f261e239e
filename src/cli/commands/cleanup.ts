import type { Command } from "commander";
import { commandForOperation } from "../operations/operation-command.js";

/** One word for two operations: a named branch, or with `--merged` all that are. */
export async function defineCleanupCommand(command: Command, argv: string[]): Promise<void> {
  const merged = argv.includes("--merged");
  command.option("--merged", "Every merged agent branch in place of one; takes --older-than and --dry-run");
  await (merged ? commandForOperation("cleanup_merged") : commandForOperation("cleanup_delegation"))(command, argv);
}
