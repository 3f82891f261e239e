import type Database from "libsql";

/** A table of JSON records under a text key. */
export class JsonTable<T extends object> {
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
