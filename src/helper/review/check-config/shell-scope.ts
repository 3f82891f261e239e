import type { BytePath } from "../../fs-and-paths.js";
import { folderOf, joinPath } from "./tree-reader.js";

const MAX_WORD_CHARS = 1000;

/** What is known about the shell at one place in a script. */
export interface Scope {
  /** The folders that the shell may be in. */
  folders: BytePath[];
  /** The folder of the script that is being read. */
  home: BytePath;
  variables: Map<string, string>;
  isExamined: boolean;
  startsRunner: boolean;
}

export function createScopeInFolder(folder: BytePath): Scope {
  return { folders: [folder], home: folder, variables: new Map(), isExamined: false, startsRunner: false };
}

export function expandVariables(word: string, { variables }: Scope): string {
  const value = (written: string, name: string, fallback?: string): string =>
    variables.get(name) ?? fallback ?? written;
  return word
    .slice(0, MAX_WORD_CHARS)
    .replace(/\$\{(\w+)(?::?-([^}]*))?\}/g, value)
    .replace(/\$(\w+)/g, (written, name) => value(written, name))
    .slice(0, MAX_WORD_CHARS);
}

/** The paths that a word may stand for. An unknown start, as in `$(dirname "$0")/x`, is the script's folder or above. */
export function candidatePaths(word: string, { folders, home }: Scope): BytePath[] {
  const known = /[$`]/.test(word) ? word.replace(/^.*([)}`]|\$\w+)"?\/?/s, "") : undefined;
  const from = known === undefined ? folders : [home, folderOf(home), "", ...folders];
  const paths = from.map((folder) => joinPath(folder, known ?? word));
  return word.startsWith("/") && !word.startsWith("/workspace")
    ? []
    : [...new Set(paths)].filter((path) => !path.startsWith(".."));
}
