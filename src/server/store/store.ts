import { dirname } from "node:path";
import Database from "libsql";
import { AgentboxError, diskFullError } from "../../contract/errors.js";
import type { BatchCeilings } from "../../contract/internal/gateway-api.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import type { State } from "../../contract/public/results.js";
import { isDiskFull } from "../../util/disk-space.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import type { Evaluation, TryOutcome } from "./evaluation-records.js";
import type { IntegrationRecord } from "./integration-records.js";
import { migrateDatabase } from "./migrations.js";
import type {
  BaseCheckResult,
  Batch,
  BatchMember,
  BatchTaskRequest,
  CheckHistory,
  Conversation,
  GpuSpanRecord,
  Invocation,
  Job,
  OutputParserState,
  Run,
  TaskNeeds,
} from "./records.js";

const PAGE_SIZE = 200;

/** A table of JSON records under a text key. */
class JsonTable<T extends object> {
  readonly #name: string;
  readonly #key: string;
  readonly #prepare: (sql: string) => Database.Statement;

  constructor(name: string, key: string, prepare: (sql: string) => Database.Statement) {
    this.#name = name;
    this.#key = key;
    this.#prepare = prepare;
  }

  find(key: string): T | undefined {
    const row = this.#prepare(`SELECT data FROM ${this.#name} WHERE ${this.#key} = ?`).get([key]);
    return row ? JSON.parse((row as { data: string }).data) : undefined;
  }

  has(key: string): boolean {
    return Boolean(this.#prepare(`SELECT 1 FROM ${this.#name} WHERE ${this.#key} = ?`).get([key]));
  }

  /** Throws if the record is missing, so use it for one that another record refers to. */
  get(key: string): T {
    const record = this.find(key);
    if (!record) throw new Error(`the store has no ${key} in ${this.#name}`);
    return record;
  }

  put(key: string, record: T): T {
    const sql = `INSERT INTO ${this.#name} (${this.#key}, data) VALUES (?, ?) ON CONFLICT (${this.#key}) DO UPDATE SET data = excluded.data`;
    this.#prepare(sql).run([key, JSON.stringify(record)]);
    return record;
  }

  /** Merges a change into the record as it is stored now, so that other changes are kept. */
  update(key: string, change: Partial<T>): T {
    return this.put(key, { ...this.get(key), ...change });
  }

  delete(key: string): void {
    this.#prepare(`DELETE FROM ${this.#name} WHERE ${this.#key} = ?`).run([key]);
  }
}

function open(path: string): Database.Database {
  try {
    const database = new Database(path);
    database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    migrateDatabase(database, path);
    return database;
  } catch (cause) {
    if (cause instanceof AgentboxError) throw cause;
    // SQLite reports some failures on a full disk as I/O errors, which must not be mistaken for a damaged database.
    if (errnoCode(cause) === "SQLITE_FULL" || isDiskFull(dirname(path))) throw diskFullError(cause);
    const sentence = `Cannot open the state database ${path} (${errorMessage(cause)}); check the disk, or restore a backup with \`agentbox restore FILE --replace\`.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  }
}

/** The server's durable state. Every call is synchronous, so nothing can come between a read and its write. */
export class Store {
  readonly #database: Database.Database;
  readonly #statements = new Map<string, Database.Statement>();
  readonly #prepare = (sql: string): Database.Statement => {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  };
  readonly conversations = new JsonTable<Conversation>("conversations", "handle", this.#prepare);
  readonly invocations = new JsonTable<Invocation>("invocations", "id", this.#prepare);
  readonly runs = new JsonTable<Run>("runs", "id", this.#prepare);
  readonly batches = new JsonTable<Batch>("batches", "id", this.#prepare);
  /** In the order of the latest request. They are kept apart, so that reading a large batch costs no more than a small one. */
  readonly batchMembers = new JsonTable<BatchMember[]>("batch_members", "id", this.#prepare);
  /** While a batch is being admitted, the request of each member that is to be started. */
  readonly batchAdmissions = new JsonTable<(BatchTaskRequest | null)[]>("batch_admissions", "id", this.#prepare);
  /** To change which tasks one depends on, use `putTaskNeeds`. */
  readonly taskNeeds = new JsonTable<TaskNeeds>("task_needs", "handle", this.#prepare);
  readonly integrations = new JsonTable<IntegrationRecord>("integrations", "id", this.#prepare);
  readonly evaluations = new JsonTable<Evaluation>("evaluations", "id", this.#prepare);
  readonly tryOutcomes = new JsonTable<TryOutcome>("try_outcomes", "id", this.#prepare);
  readonly baseChecks = new JsonTable<BaseCheckResult>("base_checks", "id", this.#prepare);
  /** Kept in the same table under keys that start with `runs-`, so that they expire in the same way. */
  readonly checkHistories = new JsonTable<CheckHistory>("base_checks", "id", this.#prepare);
  readonly gpuSpans = new JsonTable<GpuSpanRecord>("gpu_spans", "id", this.#prepare);
  readonly parserStates = new JsonTable<OutputParserState>("tails", "id", this.#prepare);

  constructor(path: string) {
    this.#database = open(path);
  }

  #select<T>(table: string, where: string, ...values: (string | number)[]): T[] {
    const rows = this.#prepare(`SELECT data FROM ${table} WHERE ${where}`).all(values) as { data: string }[];
    return rows.map((row) => JSON.parse(row.data));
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

  /** A transaction without fsync. A power cut may undo all of it, until a later transaction has synced. */
  unsyncedTransaction(work: () => void): void {
    this.#database.exec("PRAGMA synchronous = NORMAL");
    try {
      this.transaction(work);
    } finally {
      this.#database.exec("PRAGMA synchronous = FULL");
    }
  }

  /** In the order in which they were made. */
  runsOf(invocation: string): Run[] {
    return this.#select("runs", "invocation = ? ORDER BY rowid", invocation);
  }

  /** A conversation's invocations, oldest first. */
  invocationsOf(handle: string): Invocation[] {
    return this.#select("invocations", "handle = ? ORDER BY rowid", handle);
  }

  /** The tasks, follow-ups and checks that a batch started, oldest first. */
  invocationsOfBatch(batch: string): Invocation[] {
    return this.#select("invocations", "batch = ? ORDER BY rowid", batch);
  }

  /** The last running task on one of these models that a batch started before this one. */
  findEarlierRunning(batch: string, id: string, models: string[]): Invocation | undefined {
    const where = `batch = ? AND rowid < (SELECT rowid FROM invocations WHERE id = ?) AND state = 'running'
      AND data ->> '$.job.model' IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC LIMIT 1`;
    return this.#select<Invocation>(
      "invocations INDEXED BY invocations_by_batch",
      where,
      batch,
      id,
      JSON.stringify(models),
    )[0];
  }

  /** By their keys, the handles of a user's tries that are running. */
  runningTries(user: string): Map<string, string> {
    const sql = "SELECT data ->> 'tryKey' AS key, handle FROM invocations WHERE user = ? AND state = 'running'";
    const rows = this.#prepare(sql).all([user]) as { key: string | null; handle: string }[];
    return new Map(rows.flatMap(({ key, handle }) => (key === null ? [] : [[key, handle]])));
  }

  /** One user's or everyone's, newest first. */
  latestEvaluations(user: string | undefined, limit: number): Evaluation[] {
    return this.#select("evaluations", "?1 IN ('', user) ORDER BY started_at DESC LIMIT ?2", user ?? "", limit);
  }

  latestTryOutcomes(user: string, commonDir: string, limit: number): TryOutcome[] {
    return this.#select(
      "try_outcomes",
      "user = ? AND common_dir = ? ORDER BY rowid DESC LIMIT ?",
      user,
      commonDir,
      limit,
    );
  }

  /** The prompts that have ended and had checks, apart from evaluations and from merges onto a new base. */
  latestCheckedTasks(user: string, commonDir: string, limit: number): Invocation[] {
    const where = `user = ? AND common_dir = ? AND state != 'running' AND data ->> '$.strategy.checks' IS NOT NULL
      AND data ->> 'tryKey' IS NULL AND data ->> 'newBase' IS NULL ORDER BY created_at DESC LIMIT ?`;
    return this.#select("invocations", where, user, commonDir, limit);
  }

  batchCeilings(id: string): BatchCeilings {
    const sql = "SELECT data ->> 'tokenBudget' AS tokens, data ->> 'maxCostUsd' AS usd FROM batches WHERE id = ?";
    const row = this.#prepare(sql).get([id]) as { tokens: number | null; usd: number | null } | undefined;
    return { id, batch_token_budget: row?.tokens ?? undefined, batch_max_cost_usd: row?.usd ?? undefined };
  }

  runningBatches(): Batch[] {
    return this.#select("batches", "state = 'running' ORDER BY rowid");
  }

  /** The ids of the running batches that have this task. Leaving one out spares reading its members. */
  runningBatchesOf(handle: string, except = ""): string[] {
    const sql = `SELECT id FROM batches WHERE state = 'running' AND id <> ?
      AND (SELECT instr(data, ?) FROM batch_members WHERE batch_members.id = batches.id) > 0`;
    const rows = this.#prepare(sql).all([except, `"handle":${JSON.stringify(handle)}`]) as { id: string }[];
    return rows.map(({ id }) => id);
  }

  /** Deletes the batches that ended before a moment, except those whose branch's only copy is in a mirror. */
  expireBatches(before: number): void {
    this.transaction(() => {
      const unfetched = `SELECT id FROM integrations
        WHERE data ->> '$.plan.target.repository.mirror' IS NOT NULL AND data ->> '$.delivered.commit'
          NOT IN (SELECT value FROM json_each(data, '$.fetched') UNION SELECT '')`;
      const old = `FROM batches WHERE completed_at <= ? AND id NOT IN (${unfetched})`;
      this.#prepare(`DELETE FROM integrations WHERE id IN (SELECT id ${old})`).run([before]);
      this.#prepare(`DELETE FROM batch_members WHERE id IN (SELECT id ${old})`).run([before]);
      this.#prepare(`DELETE ${old}`).run([before]);
    });
  }

  /** Call it in a transaction. Without `needs`, it deletes them. */
  putTaskNeeds(handle: string, needs?: TaskNeeds): void {
    this.#prepare("DELETE FROM dependents WHERE handle = ?").run([handle]);
    if (needs) this.taskNeeds.put(handle, needs);
    else this.taskNeeds.delete(handle);
    for (const need of new Set([...(needs?.handles ?? []), ...(needs?.mergedWith ?? [])]))
      this.#prepare("INSERT INTO dependents (need, handle) VALUES (?, ?)").run([need, handle]);
  }

  /** The tasks that directly depend on this one. */
  dependentsOf(need: string): string[] {
    const rows = this.#prepare("SELECT handle FROM dependents WHERE need = ?").all([need]) as { handle: string }[];
    return rows.map(({ handle }) => handle);
  }

  /** Those of these tasks that still exist, each once, oldest first. */
  sortByAdmission(handles: string[]): string[] {
    if (handles.length === 0) return [];
    const sql = "SELECT handle FROM conversations WHERE handle IN (SELECT value FROM json_each(?)) ORDER BY rowid";
    return (this.#prepare(sql).all([JSON.stringify(handles)]) as { handle: string }[]).map(({ handle }) => handle);
  }

  findByIdempotencyKey(user: string, key: string): Invocation | undefined {
    return this.#select<Invocation>("invocations", "user = ? AND idempotency_key = ?", user, key)[0];
  }

  /** The repository of any task that began in this folder, among one user's tasks or everyone's. */
  findRepository(workTree: string, user?: string): ResolvedRepository | undefined {
    const find = (column: string): Invocation | undefined =>
      this.#invocationsWith({ user, [column]: workTree }, "LIMIT ?", 1)[0];
    return (find("work_tree") ?? find("first_work_tree"))?.repository;
  }

  /** The conversations of one user in one repository, oldest first. */
  handlesIn(user: string, commonDir: string): string[] {
    const sql = "SELECT handle FROM invocations WHERE user = ? AND common_dir = ? ORDER BY created_at";
    return [
      ...new Set((this.#prepare(sql).all([user, commonDir]) as { handle: string }[]).map(({ handle }) => handle)),
    ];
  }

  /** The integrations of one user in one repository, oldest first. */
  integrationsIn(user: string, commonDir: string): IntegrationRecord[] {
    return this.#select("integrations", "user = ? AND common_dir = ? ORDER BY rowid", user, commonDir);
  }

  /** The ids of the newest batches that have integrated and match every filter that is given. */
  listIntegrationIds(filters: { user?: string; state?: State; common_dir?: string }, limit: number): string[] {
    const sql = `SELECT id FROM integrations JOIN batches USING (id)
      WHERE (?1 IS NULL OR integrations.user = ?1) AND (?2 IS NULL OR state = ?2) AND (?3 IS NULL OR common_dir = ?3)
      ORDER BY completed_at DESC NULLS FIRST LIMIT ?4`;
    const { user = null, state = null, common_dir = null } = filters;
    return (this.#prepare(sql).all([user, state, common_dir, limit]) as { id: string }[]).map(({ id }) => id);
  }

  /** One user's standalone checks of these commits of a repository, in the order in which they ended. */
  checksOfCommits(user: string, commonDir: string, commits: string[]): Invocation[] {
    const where = `user = ? AND common_dir = ? AND job_type = 'check'
      AND data ->> 'base' IN (SELECT value FROM json_each(?)) ORDER BY data ->> 'completedAt'`;
    return this.#select("invocations", where, user, commonDir, JSON.stringify(commits));
  }

  /** The newest tasks, or the newest checks, that match every filter that is given. */
  listInvocations(
    job_type: Job["type"],
    filters: { user?: string; state?: State; common_dir?: string },
    limit: number,
  ): Invocation[] {
    return this.#invocationsWith({ ...filters, job_type }, "ORDER BY created_at DESC LIMIT ?", limit);
  }

  /** The tasks of the latest prompts that have ended, or of those that have not, without the tries of evaluations. */
  latestTaskHandles(
    filters: { user?: string; common_dir?: string },
    which: "ended" | "running",
    limit: number,
  ): string[] {
    const given = Object.entries(filters);
    const sql = `SELECT handle FROM invocations WHERE ${given.map(([column]) => `${column} = ? AND `).join("")}
      state ${which === "running" ? "=" : "<>"} 'running' AND job_type = 'agent' AND data ->> 'tryKey' IS NULL ORDER BY created_at DESC LIMIT ? OFFSET ?`;
    const handles = new Set<string>();
    for (let offset = 0; handles.size < limit; offset += limit) {
      const rows = this.#prepare(sql).all([...given.map(([, value]) => value), limit, offset]) as { handle: string }[];
      for (const { handle } of rows) handles.add(handle);
      if (rows.length < limit) break;
    }
    return [...handles].slice(0, limit);
  }

  /** One user's or everyone's batches that are not evaluations, newest first. */
  latestPlans(user: string | undefined, limit: number): Batch[] {
    const where = `?1 IN ('', data ->> 'user') AND id NOT IN (SELECT id FROM evaluations)
      ORDER BY data ->> 'startedAt' DESC LIMIT ?2`;
    return this.#select("batches", where, user ?? "", limit);
  }

  #invocationsWith(columns: Record<string, string | undefined>, suffix: string, limit: number): Invocation[] {
    const given = Object.entries(columns).filter((entry): entry is [string, string] => entry[1] !== undefined);
    const where = given.map(([column]) => `${column} = ?`).join(" AND ");
    return this.#select("invocations", `${where} ${suffix}`, ...given.map(([, value]) => value), limit);
  }

  /** The invocations created up to a moment, oldest first. They are read in pages, so the caller may delete them. */
  *invocationsCreatedBefore(before: number): Generator<Invocation> {
    const where = "(created_at, id) > (?, ?) AND created_at <= ? ORDER BY created_at, id LIMIT ?";
    for (let last: Pick<Invocation, "createdAt" | "id"> | undefined = { createdAt: 0, id: "" }; last; ) {
      const page: Invocation[] = this.#select("invocations", where, last.createdAt, last.id, before, PAGE_SIZE);
      yield* page;
      last = page[PAGE_SIZE - 1];
    }
  }

  /** Those still running, or ended but not yet tidied, oldest first. */
  unfinishedInvocations(): Invocation[] {
    return this.#select("invocations", "tidied IS NULL ORDER BY created_at");
  }

  /** One user's or everyone's, oldest first. `queued` is 1 for a task none of whose agents has begun. */
  listRunning(user?: string): { id: string; queued: number }[] {
    const has = (index: string, phase: string): string =>
      `EXISTS (SELECT 1 FROM runs INDEXED BY ${index} WHERE invocation = invocations.id AND agent_phase ${phase})`;
    const queued = `${has("agents_queued", "= 'queued'")} AND NOT ${has("agents_begun", "!= 'queued'")}`;
    const sql = `SELECT id, ${queued} AS queued FROM invocations
      WHERE ${user === undefined ? "" : "user = ? AND "}state = 'running' ORDER BY created_at`;
    return this.#prepare(sql).all(user === undefined ? [] : [user]) as ReturnType<Store["listRunning"]>;
  }

  /** Deletes the cached base checks from before a moment, or only counts them. */
  expireBaseChecks(before: number, dryRun: boolean): number {
    const old = "FROM base_checks WHERE data ->> 'checkedAt' <= ?";
    if (!dryRun) return this.#prepare(`DELETE ${old}`).run([before]).changes;
    return (this.#prepare(`SELECT count(*) AS count ${old}`).get([before]) as { count: number }).count;
  }

  /** Newest first. */
  gpuSpansEndingAfter(moment: number, limit: number): GpuSpanRecord[] {
    return this.#select("gpu_spans", "ended_at > ? ORDER BY ended_at DESC LIMIT ?", moment, limit);
  }

  expireGpuSpans(before: number): void {
    this.#prepare("DELETE FROM gpu_spans WHERE ended_at <= ?").run([before]);
  }

  queueLogLine(line: string): void {
    this.#prepare("INSERT INTO outbox (line) VALUES (?)").run([line]);
  }

  oldestLogLine(): { id: number; line: string } | undefined {
    const row = this.#prepare("SELECT id, line FROM outbox ORDER BY id LIMIT 1").get([]);
    return row as ReturnType<Store["oldestLogLine"]>;
  }

  deleteLogLine(id: number): void {
    this.#prepare("DELETE FROM outbox WHERE id = ?").run([id]);
  }

  close(): void {
    this.#database.close();
  }
}
