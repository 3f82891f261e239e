import { randomUUID } from "node:crypto";
import type { Logger } from "pino";
import { toAgentboxError } from "../../contract/errors.js";
import type { LogLineType } from "../../contract/public/log-api.js";
import { escapeControls } from "../../util/escape-controls.js";
import type { Store } from "../store/store.js";
import { appendLineOnce, isLineInRotatedLog, rotateLogIfFull } from "./append-and-rotate.js";

const RETRY_MS = 2000;

/** `delegations.jsonl`, written through the store's outbox so that each line lands exactly once. */
export class DelegationLogWriter {
  readonly #store: Store;
  readonly #path: string;
  readonly #log: Logger;
  readonly #maxBytes: () => number;
  /** Whether the oldest stored line may have been written already, before a crash or a failure. */
  #mayBeWritten = true;
  /** By user, and for everyone under the empty name, the id of the latest line. */
  readonly #latestIds = new Map<string, string>();
  readonly #firstVersion = randomUUID();
  #retry: NodeJS.Timeout | undefined;

  constructor(store: Store, path: string, log: Logger, maxBytes = (): number => Number.POSITIVE_INFINITY) {
    this.#maxBytes = maxBytes;
    this.#store = store;
    this.#path = path;
    this.#log = log;
  }

  /** Stores a line. Call it in the transaction that makes the line true, and `flush` after. */
  queue(type: LogLineType, user: string, fields: object): void {
    const entry = { v: 1, type, ts: new Date().toISOString(), id: randomUUID(), user, ...fields };
    // JSON leaves some controls raw, though some readers end a line at them and terminals obey them.
    this.#store.queueLogLine(escapeControls(JSON.stringify(entry)));
    this.#latestIds.set(user, entry.id).set("", entry.id);
  }

  /** Changes with each line of this user's, or of anyone's, and with each restart. */
  version(user = ""): string {
    return this.#latestIds.get(user) ?? this.#firstVersion;
  }

  /** Writes what is stored. What cannot be written now stays stored, and is tried again. */
  flush(): void {
    clearTimeout(this.#retry);
    try {
      for (let next = this.#store.oldestLogLine(); next; next = this.#store.oldestLogLine()) {
        if (!(this.#mayBeWritten && isLineInRotatedLog(this.#path, next.line))) this.#append(next.line);
        this.#store.deleteLogLine(next.id);
        this.#mayBeWritten = false;
        this.#rotate();
      }
      this.#mayBeWritten = false;
    } catch (error) {
      this.#mayBeWritten = true;
      this.#log.error({ file: this.#path }, `log lines are held back: ${toAgentboxError(error).message}`);
      this.#retry = setTimeout(() => this.flush(), RETRY_MS).unref();
    }
  }

  close(): void {
    clearTimeout(this.#retry);
  }

  #append(line: string): void {
    const { torn } = appendLineOnce(this.#path, line);
    if (torn) this.#log.warn({ file: this.#path }, "the log's last line was torn; it stays, on a line of its own");
  }

  /** Called only between lines. If rotation fails, the log keeps growing. */
  #rotate(): void {
    try {
      rotateLogIfFull(this.#path, this.#maxBytes());
    } catch (err) {
      this.#log.warn({ err, file: this.#path }, "the log was not rotated");
    }
  }
}
