import { existsSync, readdirSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import type { Recipe } from "../../contract/environment-api.js";
import type { Layout } from "../../contract/layout.js";
import { ensureDir, readRecord, writeFileDurably } from "../../shared/files.js";

/** A finished environment. The folder at position n of `folders` is the layer named n. */
export interface Entry {
  folders: string[];
  bytes: number;
}

/** A run's claim on an environment, built or not. */
export interface Hold {
  user: string;
  key: string;
  recipe: Recipe;
}

export interface Stocked {
  key: string;
  bytes: number;
  usedAt: number;
}

/** The environments to remove so that the rest fit: least recently used first, and never one that is held. */
export function chooseEvictions(stock: Stocked[], held: Set<string>, maxBytes: number): string[] {
  let total = stock.reduce((sum, { bytes }) => sum + bytes, 0);
  const evicted: string[] = [];
  for (const { key, bytes } of [...stock].sort((a, b) => a.usedAt - b.usedAt)) {
    if (total <= maxBytes || held.has(key)) continue;
    evicted.push(key);
    total -= bytes;
  }
  return evicted;
}

function namesIn(dir: string): string[] {
  const names = existsSync(dir) ? readdirSync(dir) : [];
  return [...new Set(names.flatMap((name) => /^([0-9a-f]+)(\.json)?$/.exec(name)?.[1] ?? []))];
}

/**
 * The environments on disk, and who holds them. Records lie beside the folders that containers write, never in
 * one. An environment without its record is unfinished or half removed.
 */
export class Shelf {
  readonly #cache: string;
  readonly #holds: string;

  constructor(layout: Layout) {
    this.#cache = join(layout.privateDir("launcher"), "environments", "cache");
    this.#holds = join(layout.privateDir("launcher"), "environments", "holds");
  }

  layersDir(key: string): string {
    return join(this.#cache, key);
  }

  keys(): string[] {
    return namesIn(this.#cache);
  }

  entry(key: string): Entry | undefined {
    return readRecord(`${this.layersDir(key)}.json`);
  }

  stock(): Stocked[] {
    return this.keys().flatMap((key) => {
      const entry = this.entry(key);
      return entry ? { key, bytes: entry.bytes, usedAt: statSync(`${this.layersDir(key)}.json`).mtimeMs } : [];
    });
  }

  record(key: string, entry: Entry): void {
    writeFileDurably(`${this.layersDir(key)}.json`, JSON.stringify(entry));
  }

  touch(key: string): void {
    utimesSync(`${this.layersDir(key)}.json`, new Date(), new Date());
  }

  forget(key: string): void {
    rmSync(`${this.layersDir(key)}.json`, { force: true });
  }

  /** Where a run's writes over its environment go. */
  uppersDir(run: string): string {
    return join(this.#holds, run);
  }

  holders(): string[] {
    return namesIn(this.#holds);
  }

  heldKeys(): Set<string> {
    return new Set(this.holders().flatMap((run) => this.holdOf(run)?.key ?? []));
  }

  holdOf(run: string): Hold | undefined {
    return readRecord(`${this.uppersDir(run)}.json`);
  }

  hold(run: string, hold: Hold): void {
    ensureDir(this.#holds, 0o700);
    writeFileDurably(`${this.uppersDir(run)}.json`, JSON.stringify(hold));
  }

  letGo(run: string): void {
    rmSync(`${this.uppersDir(run)}.json`, { force: true });
  }
}
