import type { Stats } from "node:fs";
import { setupConversationHandle } from "../contract/internal/environment-api.js";
import type { BytePath } from "../helper/fs-and-paths.js";
import type { DatabaseFile } from "../server/store/database-file.js";
import { hasWorkToKeep } from "./unfinished-runs.js";

/** The moment that a backup shows. Files are copied later, so some belong to work that it does not know. */
export interface StateAtBackupTime {
  at: number;
  database: Pick<DatabaseFile, "hasConversation" | "hasInvocation" | "findRun">;
  /** The invocations whose budget journals are in the backup. */
  journalled: Set<string>;
}

function wantsRun({ database }: StateAtBackupTime, id: string, { agentsOnly = false } = {}): boolean {
  const run = database.findRun(id);
  return run !== undefined && hasWorkToKeep(run) && !(agentsOnly && run.job.type !== "agent");
}

function wantsOfConversation(
  moment: StateAtBackupTime,
  [handle, part, name, inner, ...deeper]: string[],
  stats: Stats,
): boolean {
  if (handle === undefined || deeper.length > 0) return true;
  if (part === undefined) {
    if (handle.startsWith(setupConversationHandle(""))) return false;
    // An integration has such a folder too, and so has a task just before it is stored.
    return moment.database.hasConversation(handle) || stats.birthtimeMs < moment.at;
  }
  if (name === undefined) return true;
  if (part === "objects") return name !== "cached";
  if (part !== "runs" && part !== "sessions") return true;
  if (inner !== undefined) return part === "sessions" || inner !== "scratch";
  // The launcher's records about a workspace are named after it.
  return wantsRun(moment, name.replace(/\..*/s, ""), { agentsOnly: true });
}

/**
 * Whether a path in data_dir goes into a backup, given that its folder does. It is a list of what is wanted, so caches,
 * locks and the keys of set-up's proxies stay out. The database, the log and the journals are added apart from this.
 */
export function belongsInBackup(moment: StateAtBackupTime, path: BytePath, stats: Stats): boolean {
  const [top, name, ...rest] = path.split("/");
  if (name === undefined) return true;
  switch (top) {
    case "server":
      return name === "tokens" || name === "captures";
    case "gateway":
      return name === "batches" || /^day-.*\.jsonl$/.test(name);
    case "invocations":
      if (rest.length === 0) return moment.database.hasInvocation(name);
      // The gateway writes it again from the journal, which a later copy would be ahead of.
      return !(rest[0] === "requests.jsonl" && moment.journalled.has(name));
    case "runs":
      return rest.length > 0 || wantsRun(moment, name);
    case "launcher":
      if (name === "conversations") return wantsOfConversation(moment, rest.slice(1), stats);
      // A lock of git's would block its ref for ever.
      return name === "mirrors" && !(stats.isFile() && path.endsWith(".lock"));
    default:
      return top === "kept";
  }
}

/**
 * The order in which a folder's entries are copied. Git's objects only grow, so they come after the refs and records
 * that name them. A ref that git packs meanwhile is in `packed-refs` by the time that is read.
 */
export function inCopyOrder(names: BytePath[]): BytePath[] {
  const rank = (name: BytePath): number => ["packed-refs", "objects"].indexOf(name);
  return names.toSorted((a, b) => rank(a) - rank(b) || (a < b ? -1 : 1));
}
