import type { Command } from "commander";
import { commandForOperation } from "../operations/operation-command.js";

/** One command for two operations: it deletes one named branch, or with `--merged` every merged branch. */
export default async function defineCleanupCommand(command: Command, argv: string[]): Promise<void> {
  const merged = argv.includes("--merged");
  command.option("--merged", "Delete all merged agent branches instead of one; works with --older-than and --dry-run");
  await (merged ? commandForOperation("cleanup_merged") : commandForOperation("cleanup_delegation"))(command, argv);
}
