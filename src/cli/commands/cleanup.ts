import type { Command } from "commander";
import { defineVerb } from "../verbs/define.js";

/** One word for two operations: a named branch, or with `--merged` all that are. */
export async function define(command: Command, argv: string[]): Promise<void> {
  const merged = argv.includes("--merged");
  command.option("--merged", "Every merged agent branch in place of one; takes --older-than and --dry-run");
  await (merged ? defineVerb("cleanup_merged") : defineVerb("cleanup_delegation"))(command, argv);
}
