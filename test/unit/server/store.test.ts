import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "libsql";
import { afterAll, expect, test, vi } from "vitest";
import { MIGRATIONS, migrateDatabase } from "../../../src/server/store/migrations.js";
import { Store } from "../../../src/server/store/store.js";

const dir = mkdtempSync(join(tmpdir(), "abx-store-"));
afterAll(() => rmSync(dir, { recursive: true }));

test("a transaction that fails leaves nothing", () => {
  const store = new Store(join(dir, "atomic.db"));
  const failing = () => {
    store.conversations.put("a", { handle: "a" });
    throw new Error("no");
  };
  expect(() => store.transaction(failing)).toThrow("no");
  expect(store.conversations.find("a")).toBeUndefined();
});

test("a migration keeps the records, and an older agentbox then refuses the database", () => {
  const path = join(dir, "migrated.db");
  const store = new Store(path);
  store.invocations.put("i", { id: "i", user: "owner", createdAt: 1 });
  store.close();

  const database = new Database(path);
  const later = [...MIGRATIONS, "CREATE TABLE added AS SELECT id FROM invocations"];
  migrateDatabase(database, path, later);
  migrateDatabase(database, path, later);
  expect(database.prepare("SELECT id FROM added").all()).toEqual([{ id: "i" }]);
  database.close();
  expect(() => new Store(path)).toThrow(/from a newer agentbox/);
});

test("a damaged database is named in the error", () => {
  const path = join(dir, "damaged.db");
  writeFileSync(path, "not a database ".repeat(100));
  expect(() => new Store(path)).toThrow(
    expect.objectContaining({ exitCode: 65, message: expect.stringContaining(path) }),
  );
});

test("a write that does not wait for the disk is kept, and later ones wait again even if it fails", () => {
  const exec = vi.spyOn(Database.prototype, "exec");
  const store = new Store(join(dir, "unsynced.db"));
  const [database] = exec.mock.contexts;
  exec.mockRestore();
  const waits = () => database.prepare("PRAGMA synchronous").get().synchronous === 2;
  store.unsyncedTransaction(() => store.parserStates.put("a", { waited: waits() }));
  expect([store.parserStates.get("a"), waits()]).toEqual([{ waited: false }, true]);
  expect(() => store.unsyncedTransaction(() => store.parserStates.get("none"))).toThrow("has no none");
  expect(waits()).toBe(true);
});
