import type { Command } from "commander";
import { print, printJson } from "./output.js";

/** Gives a command its arguments, flags and action. It runs only for the command that was typed. */
export type Define = (command: Command, argv: string[]) => void | Promise<void>;

export interface Globals {
  config?: string;
  json?: boolean;
}

/** `--config` and `--json`, wherever they stood. */
export function globalsOf(command: Command): Globals {
  return command.optsWithGlobals<Globals>();
}

/** Prints an outcome for people, or as one object under `--json`. */
export function report(command: Command, value: object, text: string): void {
  if (globalsOf(command).json) printJson(value);
  else print(text);
}
