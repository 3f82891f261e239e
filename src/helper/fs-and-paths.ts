import { isUtf8 } from "node:buffer";
import { chmodSync, lstatSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { ignoreErrnoCodes } from "../util/errors.js";

/** A file name as git holds it: any bytes, kept here as one latin1 character each. */
export type BytePath = string;

/** Linux allows 4,096. The rest is for the folder that a path is checked out in. */
export const MAX_PATH_BYTES = 3072;
const MAX_NAME_CHARS = 200;
const MISSING = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP"];

/** For `a/b/c`, these are `a` and `a/b`. */
export function parentFolders(path: BytePath): BytePath[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

export function latin1ToBuffer(text: string): Buffer {
  return Buffer.from(text, "latin1");
}

/** The text of bytes that are kept as one latin1 character each. */
export function latin1ToUtf8(bytes: string): string {
  return latin1ToBuffer(bytes).toString();
}

export function joinBytePath(dir: string, path: BytePath): Buffer {
  return Buffer.concat([Buffer.from(`${dir}/`), latin1ToBuffer(path)]);
}

function escaped(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
}

/** Escapes control characters and invalid UTF-8, and shortens a long path. */
export function printablePath(path: BytePath): string {
  const bytes = latin1ToBuffer(path);
  const text = isUtf8(bytes) ? bytes.toString() : path.replace(/[\x80-\xff]/g, escaped);
  const characters = [...text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escaped)];
  return characters.slice(0, MAX_NAME_CHARS).join("") + (characters.length > MAX_NAME_CHARS ? "…" : "");
}

/** Never call this on a symlink, which chmod would follow. */
export function addOwnerPermissions(path: Buffer, bits: number): void {
  const { mode } = lstatSync(path);
  if ((mode & bits) !== bits) chmodSync(path, mode | bits);
}

export function lstatIfPresent(path: string | Buffer): Stats | undefined {
  return ignoreErrnoCodes(MISSING, () => lstatSync(path));
}

export function readdirIfPresent(dir: string | Buffer): string[] {
  return ignoreErrnoCodes(MISSING, () => readdirSync(dir)) ?? [];
}

/** Reads a small file of git's, such as `commondir`. Anything else, such as a FIFO that would block, counts as missing. */
export function readSmallGitFile(path: string): string | undefined {
  const stats = ignoreErrnoCodes(MISSING, () => statSync(path));
  if (!stats?.isFile() || stats.size > 1 << 20) return undefined;
  return readFileSync(path, "utf8").replace(/[\r\n]+$/, "");
}
