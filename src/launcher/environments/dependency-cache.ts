import { existsSync, readdirSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import type { EnvironmentRecipe, SetupReport, Toolchain } from "../../contract/internal/environment-api.js";
import type { ToolchainName } from "../../contract/names.js";
import { ensureDir, readJsonIfExists, writeFileDurably } from "../../util/files.js";
import { builtEnvironmentsDir } from "../repositories/object-store.js";

/** A finished toolchain, or a project's finished environment. Its id is that of the run that built it. */
export interface Entry {
  key: string;
  /** Set if set-up generated files, which may follow from any file of this commit. */
  commit?: string | undefined;
  /** Whether those files are compiled code. */
  compiled?: boolean | undefined;
  /** Its Python environment, from the workspace's top. */
  venv?: string | undefined;
  report: SetupReport;
  /** Of the user and the config's `setup`. With others, a set-up that failed may succeed. */
  settingsDigest: string;
  builtAt: number;
  bytes: number;
}

export interface CachedEntry extends Entry {
  id: string;
  usedAt: number;
}

export interface Wanted extends Pick<Entry, "key" | "commit" | "settingsDigest"> {
  retryBefore: number;
}

/** What a run has reserved of its environment, and what is still to be built. */
export interface Hold {
  user: string;
  recipe: EnvironmentRecipe;
  commit: string;
  toolchains: { tool: ToolchainName; id: string }[];
  project?: string | undefined;
  missing?: { key: string; toolchain?: Toolchain | undefined } | undefined;
  /** Names an environment of format 1, which a sandbox from before an upgrade may still have mounted. */
  key?: string | undefined;
}

/** The entry to use. One with failures serves only until another try is worth its time. */
export function chooseCachedEnvironment(entries: CachedEntry[], wanted: Wanted): CachedEntry | undefined {
  const fitting = entries.filter(
    ({ key, commit }) => key === wanted.key && (commit ?? wanted.commit) === wanted.commit,
  );
  return (
    fitting.find(({ report }) => report.failures.length === 0) ??
    fitting.find(
      ({ builtAt, settingsDigest }) => builtAt >= wanted.retryBefore && settingsDigest === wanted.settingsDigest,
    )
  );
}

/** The entries to remove so that the rest fit: least recently used first, and never one that is held. */
export function chooseEvictions(
  entries: Pick<CachedEntry, "id" | "bytes" | "usedAt">[],
  held: Set<string>,
  maxBytes: number,
): string[] {
  let total = entries.reduce((sum, { bytes }) => sum + bytes, 0);
  const evicted: string[] = [];
  for (const { id, bytes } of [...entries].sort((a, b) => a.usedAt - b.usedAt)) {
    if (total <= maxBytes || held.has(id)) continue;
    evicted.push(id);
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
export class DependencyCache {
  readonly #built: string;
  readonly #holds: string;
  /** Environments of format 1, which lack most of what set-up left. They are never used, only removed. */
  readonly format1Dir: string;

  constructor(layout: DataDirLayout) {
    this.#built = builtEnvironmentsDir(layout);
    this.#holds = join(this.#built, "..", "holds");
    this.format1Dir = join(this.#built, "..", "cache");
  }

  dir(id: string): string {
    return join(this.#built, id);
  }

  ids(): string[] {
    return namesIn(this.#built);
  }

  entry(id: string): Entry | undefined {
    return readJsonIfExists(`${this.dir(id)}.json`);
  }

  entries(): CachedEntry[] {
    return this.ids().flatMap((id) => {
      const entry = this.entry(id);
      return entry ? { ...entry, id, usedAt: statSync(`${this.dir(id)}.json`).mtimeMs } : [];
    });
  }

  record(id: string, entry: Entry): void {
    writeFileDurably(`${this.dir(id)}.json`, JSON.stringify(entry));
  }

  touch(id: string): void {
    utimesSync(`${this.dir(id)}.json`, new Date(), new Date());
  }

  forget(id: string): void {
    rmSync(`${this.dir(id)}.json`, { force: true });
  }

  /** Where a run's writes over its environment go. */
  uppersDir(run: string): string {
    return join(this.#holds, run);
  }

  holders(): string[] {
    return namesIn(this.#holds);
  }

  /** With the holders' own ids, since a set-up builds under its own, and with what a holder waits for. */
  heldIds(): Set<string> {
    const entries = this.entries();
    const ids = this.holders().flatMap((run) => {
      const { toolchains = [], project = [], missing } = this.holdOf(run) ?? {};
      const awaited = entries.filter(({ key }) => key === missing?.key);
      return [run, ...[...toolchains, ...awaited].map(({ id }) => id), project].flat();
    });
    return new Set(ids);
  }

  /** One of format 1 has only `user`, `recipe` and `key`. */
  holdOf(run: string): Hold | undefined {
    return readJsonIfExists(`${this.uppersDir(run)}.json`);
  }

  hold(run: string, hold: Hold): void {
    ensureDir(this.#holds, 0o700);
    writeFileDurably(`${this.uppersDir(run)}.json`, JSON.stringify({ ...hold, key: this.holdOf(run)?.key }));
  }

  release(run: string): void {
    rmSync(`${this.uppersDir(run)}.json`, { force: true });
  }
}
