import type Database from "libsql";
import { AgentboxError } from "../../contract/errors.js";

/** Entry N takes the database from version N to N + 1. A released entry is never edited. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE conversations (handle TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
  CREATE TABLE invocations (
    id TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    user TEXT AS (data ->> 'user'),
    handle TEXT AS (data ->> 'handle'),
    created_at INTEGER AS (data ->> 'createdAt'),
    state TEXT AS (data ->> 'state'),
    job_type TEXT AS (data ->> '$.job.type'),
    work_tree TEXT AS (data ->> '$.repository.work_tree'),
    common_dir TEXT AS (data ->> '$.repository.common_dir'),
    idempotency_key TEXT AS (data ->> '$.idempotency.key'),
    tidied INTEGER AS (data ->> 'tidied')
  ) STRICT;
  CREATE INDEX invocations_by_user ON invocations (user, created_at);
  CREATE INDEX invocations_by_state ON invocations (user, state, created_at);
  CREATE INDEX invocations_by_folder ON invocations (work_tree, user);
  CREATE INDEX invocations_by_repository ON invocations (user, common_dir, created_at);
  CREATE INDEX invocations_by_repository_state ON invocations (user, common_dir, state, created_at);
  CREATE INDEX everyones_by_state ON invocations (state, created_at);
  CREATE INDEX everyones_by_repository ON invocations (common_dir, created_at);
  CREATE INDEX everyones_by_repository_state ON invocations (common_dir, state, created_at);
  CREATE UNIQUE INDEX invocations_by_key ON invocations (user, idempotency_key) WHERE idempotency_key IS NOT NULL;
  CREATE INDEX invocations_by_handle ON invocations (handle);
  CREATE INDEX invocations_by_age ON invocations (created_at, id);
  CREATE INDEX invocations_unfinished ON invocations (created_at) WHERE tidied IS NULL;
  CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    invocation TEXT AS (data ->> 'invocation'),
    agent_phase TEXT AS (iif(data ->> '$.job.type' = 'agent', data ->> 'phase', NULL))
  ) STRICT;
  CREATE INDEX agents_queued ON runs (invocation) WHERE agent_phase = 'queued';
  CREATE INDEX agents_begun ON runs (invocation) WHERE agent_phase != 'queued';
  CREATE INDEX runs_by_invocation ON runs (invocation);
  CREATE TABLE tails (id TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
  CREATE TABLE base_checks (id TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
  CREATE INDEX base_checks_by_age ON base_checks (data ->> 'checkedAt');
  CREATE TABLE gpu_spans (id TEXT PRIMARY KEY, data TEXT NOT NULL, ended_at INTEGER AS (data ->> 'to')) STRICT;
  CREATE INDEX gpu_spans_by_end ON gpu_spans (ended_at);
  CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, line TEXT NOT NULL) STRICT;
  `,
  `
  ALTER TABLE invocations ADD COLUMN first_work_tree TEXT AS (data ->> 'firstWorkTree');
  CREATE INDEX invocations_by_first_folder ON invocations (first_work_tree, user) WHERE first_work_tree IS NOT NULL;
  `,
  `
  CREATE TABLE batches (
    id TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    state TEXT AS (data ->> 'state'),
    completed_at INTEGER AS (data ->> 'completedAt')
  ) STRICT;
  CREATE INDEX batches_by_state ON batches (state);
  CREATE INDEX batches_by_end ON batches (completed_at);
  CREATE TABLE batch_members (id TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
  CREATE TABLE task_needs (handle TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
  CREATE TABLE dependents (need TEXT, handle TEXT, PRIMARY KEY (need, handle)) STRICT, WITHOUT ROWID;
  CREATE INDEX dependents_by_handle ON dependents (handle);
  CREATE TABLE batch_admissions (id TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
  CREATE TABLE integrations (
    id TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    user TEXT AS (data ->> 'user'),
    common_dir TEXT AS (data ->> '$.plan.target.repository.common_dir')
  ) STRICT;
  CREATE INDEX integrations_by_repository ON integrations (user, common_dir);
  ALTER TABLE invocations ADD COLUMN batch TEXT AS (data ->> 'batch');
  CREATE INDEX invocations_by_batch ON invocations (batch) WHERE batch IS NOT NULL;
  `,
  `
  CREATE TABLE evaluations (
    id TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    user TEXT AS (data ->> 'user'),
    started_at INTEGER AS (data ->> 'startedAt')
  ) STRICT;
  CREATE INDEX evaluations_by_user ON evaluations (user, started_at);
  CREATE TABLE try_outcomes (
    id TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    user TEXT AS (data ->> 'user'),
    common_dir TEXT AS (data ->> 'commonDir')
  ) STRICT;
  CREATE INDEX try_outcomes_by_repository ON try_outcomes (user, common_dir);
  `,
];

/** Brings a database to the current version, one atomic step at a time. */
export function migrateDatabase(database: Database.Database, path: string, migrations = MIGRATIONS): void {
  const { user_version: found } = database.prepare("PRAGMA user_version").get() as { user_version: number };
  if (found > migrations.length) {
    throw new AgentboxError(
      "invalid_state",
      `${path} has format ${found}, from a newer agentbox than this one (format ${migrations.length}); upgrade agentbox.`,
    );
  }
  for (let version = found; version < migrations.length; version++) {
    database.exec(`BEGIN; ${migrations[version]}; PRAGMA user_version = ${version + 1}; COMMIT`);
  }
}
