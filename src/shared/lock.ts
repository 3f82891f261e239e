import Database from "libsql";
import { errnoOf } from "../contract/errors.js";

/** A lock would go with its connection if that were collected as garbage. */
const held = new Set<Database.Database>();

/**
 * Takes a lock that the kernel drops when the process dies, and returns its release; undefined if it is held.
 * Node has no `flock`, so this is SQLite's. Unlike a pid file or an abstract socket it holds across containers.
 */
export function tryLock(path: string): (() => void) | undefined {
  const database = new Database(path);
  try {
    database.exec("PRAGMA busy_timeout = 0; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
  } catch (error) {
    database.close();
    if (errnoOf(error) === "SQLITE_BUSY") return undefined;
    throw error;
  }
  held.add(database);
  return () => {
    held.delete(database);
    database.close();
  };
}
