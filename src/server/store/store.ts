import { dirname } from "node:path";
import Database from "libsql";
import { AgentboxError, diskFullError } from "../../contract/errors.js";
import { isDiskFull } from "../../util/disk-space.js";
import { errnoOf, messageOf } from "../../util/errors.js";
import type { OutputParserState } from "../run-files/output-parser.js";
import { JsonTable } from "./json-table.js";
import { migrateDatabase } from "./migrations.js";
import type { BaseCheckResult, Conversation, GpuSpanRecord, Invocation, Run } from "./records.js";

function open(path: string): Database.Database {
  try {
    const database = new Database(path);
    database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    migrateDatabase(database, path);
    return database;
  } catch (cause) {
    if (cause instanceof AgentboxError) throw cause;
    // SQLite calls some of a full disk's refusals I/O errors, and those must not pass for damage.
    if (errnoOf(cause) === "SQLITE_FULL" || isDiskFull(dirname(path))) throw diskFullError(cause);
    const sentence = `Cannot open the state database ${path} (${messageOf(cause)}); check the disk, or restore it from a backup.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  }
}

/** The server's durable state. Every call is synchronous, so nothing can come between a read and its write. */
export class Store {
  readonly #database: Database.Database;
  readonly #statements = new Map<string, Database.Statement>();
  readonly conversations = this.#table<Conversation>("conversations", "handle");
  readonly invocations = this.#table<Invocation>("invocations", "id");
  readonly runs = this.#table<Run>("runs", "id");
  readonly baseChecks = this.#table<BaseCheckResult>("base_checks", "id");
  readonly gpuSpans = this.#table<GpuSpanRecord>("gpu_spans", "id");
  /** How far each working run's output has been read. */
  readonly tails = this.#table<OutputParserState>("tails", "id");

  constructor(path: string) {
    this.#database = open(path);
  }

  #prepare(sql: string): Database.Statement {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }

  #table<T extends object>(name: string, key: string): JsonTable<T> {
    return new JsonTable<T>(name, key, (sql) => this.#prepare(sql));
  }

  transaction<T>(work: () => T): T {
    this.#database.exec("BEGIN IMMEDIATE");
    try {
      const result = work();
      this.#database.exec("COMMIT");
      return result;
    } catch (error) {
      // SQLite rolls back by itself after some errors, a full disk among them.
      if (this.#database.inTransaction) this.#database.exec("ROLLBACK");
      throw error;
    }
  }

  /** A transaction that does not wait for the disk. A power cut may undo it whole, until a later one has waited. */
  unsynced(work: () => void): void {
    this.#database.exec("PRAGMA synchronous = NORMAL");
    try {
      this.transaction(work);
    } finally {
      this.#database.exec("PRAGMA synchronous = FULL");
    }
  }

  /** In the order in which they were made. */
  runsOf(invocation: string): Run[] {
    return this.runs.select("invocation = ? ORDER BY rowid", invocation);
  }

  /** Those still running, or ended but not yet tidied, oldest first. */
  unfinishedInvocations(): Invocation[] {
    return this.invocations.select("tidied IS NULL ORDER BY created_at");
  }

  /** One user's or everyone's running invocations, oldest first. `queued` is 1 for a task none of whose agents has begun. */
  running(user?: string): { id: string; queued: number }[] {
    const has = (index: string, phase: string): string =>
      `EXISTS (SELECT 1 FROM runs INDEXED BY ${index} WHERE invocation = invocations.id AND agent_phase ${phase})`;
    const queued = `${has("agents_queued", "= 'queued'")} AND NOT ${has("agents_begun", "!= 'queued'")}`;
    const sql = `SELECT id, ${queued} AS queued FROM invocations
      WHERE ${user === undefined ? "" : "user = ? AND "}state = 'running' ORDER BY created_at`;
    return this.#prepare(sql).all(user === undefined ? [] : [user]) as ReturnType<Store["running"]>;
  }

  /** Deletes the verdicts from before a moment, or only counts them. */
  expireBaseChecks(before: number, dryRun: boolean): number {
    const old = "FROM base_checks WHERE data ->> 'checkedAt' <= ?";
    if (!dryRun) return this.#prepare(`DELETE ${old}`).run([before]).changes;
    return (this.#prepare(`SELECT count(*) AS count ${old}`).get([before]) as { count: number }).count;
  }

  expireGpuSpans(before: number): void {
    this.#prepare("DELETE FROM gpu_spans WHERE ended_at <= ?").run([before]);
  }

  queueLine(line: string): void {
    this.#prepare("INSERT INTO outbox (line) VALUES (?)").run([line]);
  }

  oldestLine(): { id: number; line: string } | undefined {
    return this.#prepare("SELECT id, line FROM outbox ORDER BY id LIMIT 1").get([]) as ReturnType<Store["oldestLine"]>;
  }

  dropLine(id: number): void {
    this.#prepare("DELETE FROM outbox WHERE id = ?").run([id]);
  }

  close(): void {
    this.#database.close();
  }
}
