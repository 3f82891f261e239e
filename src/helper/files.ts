import { lstatSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { hasErrno } from "./errors.js";

/** A file name as git holds it: any bytes, kept here as one latin1 character each. */
export type BytePath = string;

export function bytesOf(text: string): Buffer {
  return Buffer.from(text, "latin1");
}

export function pathIn(dir: string, path: BytePath): Buffer {
  return Buffer.concat([Buffer.from(`${dir}/`), bytesOf(path)]);
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP")) return undefined;
    throw error;
  }
}

export function lstatIfPresent(path: string | Buffer): Stats | undefined {
  return unlessMissing(() => lstatSync(path));
}

export function listIfPresent(dir: string | Buffer): string[] {
  return unlessMissing(() => readdirSync(dir)) ?? [];
}

/** Reads one of git's small pointer files. Anything else, such as a FIFO that would block, counts as missing. */
export function readPointer(path: string): string | undefined {
  const stats = unlessMissing(() => statSync(path));
  if (!stats?.isFile() || stats.size > 1 << 20) return undefined;
  return readFileSync(path, "utf8").replace(/[\r\n]+$/, "");
}
