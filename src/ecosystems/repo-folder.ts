import { posix } from "node:path";
import { parse as parseToml } from "smol-toml";
import type { CommitManifests } from "../contract/internal/environment-api.js";
import { type JsonObject, objectOrEmpty, valueAtPath } from "../util/json.js";

export type RepoFiles = Pick<CommitManifests, "paths" | "texts">;

export function textAtPath(fields: unknown, ...keys: string[]): string | undefined {
  const value = valueAtPath(fields, ...keys);
  return typeof value === "string" || typeof value === "number" ? String(value).trim() || undefined : undefined;
}

export function keysAtPath(fields: unknown, ...keys: string[]): string[] {
  return Object.keys(valueAtPath(fields, ...keys) ?? {});
}

const PARSED = new WeakMap<object, Map<unknown, unknown>>();

/** The project files in one folder of a commit. A manifest that cannot be parsed is treated as empty. */
export class RepoFolder {
  /** Relative to the repository's root, for which it is empty. */
  readonly path: string;
  readonly #files: RepoFiles;

  constructor(files: RepoFiles, path = "") {
    this.#files = files;
    this.path = path;
  }

  pathOf(name: string): string {
    return posix.join(this.path, name);
  }

  has(...names: string[]): boolean {
    return names.some((name) => this.#files.paths.includes(this.pathOf(name)));
  }

  /** The files at any depth whose path from here matches. */
  list(pattern: RegExp): string[] {
    const prefix = this.path && `${this.path}/`;
    const inside = this.#files.paths.filter((path) => path.startsWith(prefix));
    return inside.map((path) => path.slice(prefix.length)).filter((path) => pattern.test(path));
  }

  /** Parses a file and caches the result, since every project also reads the files above it. */
  parsed<T>(name: string, parse: (text: string) => T): T | undefined {
    const file = this.#files.texts[this.pathOf(name)];
    if (!file || !("text" in file)) return undefined;
    const known = PARSED.get(file) ?? new Map();
    PARSED.set(file, known);
    try {
      if (!known.has(parse)) known.set(parse, parse(file.text.replace(/\r\n?/g, "\n")));
    } catch {
      known.set(parse, undefined);
    }
    return known.get(parse);
  }

  text(name: string): string | undefined {
    return this.parsed(name, String);
  }

  json(name: string): JsonObject | undefined {
    const value = this.parsed(name, JSON.parse);
    return value === undefined ? undefined : objectOrEmpty(value);
  }

  toml(name: string): JsonObject {
    return this.parsed(name, parseToml) ?? {};
  }

  /** This folder, then each above it. */
  selfAndAncestors(): RepoFolder[] {
    if (!this.path) return [this];
    return [this, ...new RepoFolder(this.#files, this.path.replace(/\/?[^/]*$/, "")).selfAndAncestors()];
  }
}
