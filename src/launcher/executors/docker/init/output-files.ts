import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readRange } from "../../../../util/read-range.js";
import type { ContainerState } from "../engine/engine.js";
import { type InitStatus, parseInitStatus } from "./command-line.js";

/** Writes a file with exactly this mode, whatever the umask. */
export function writeWithMode(path: string, content: string, mode: number): void {
  writeFileSync(path, content, { mode });
  chmodSync(path, mode);
}

/** Makes the files that init writes. They stay ours: the container's user can write them, but not read or chmod. */
export function createOutputFiles(dir: string): void {
  writeWithMode(join(dir, "stdout"), "", 0o622);
  writeWithMode(join(dir, "stderr"), "", 0o622);
  // Not empty, so that it has its block before the disk can fill.
  writeWithMode(join(dir, "status"), "\n", 0o622);
}

/** Whether init has written to any of them. */
export function hasOutput(dir: string): boolean {
  return ["stdout", "stderr", "status"].some((file) => !/^\n?$/.test(readFileTail(join(dir, file), 2)));
}

/** At most the last `maxBytes` of a file that a container could write; empty if it is missing. */
export function readFileTail(path: string, maxBytes: number): string {
  return readRange(path, { tail: maxBytes }).data.toString();
}

/** What init said of a container that has exited, if it lived to say it. */
export function readInitStatus(dir: string, container: ContainerState): InitStatus | undefined {
  return parseInitStatus(readFileTail(join(dir, "status"), 64), container.exitCode);
}
