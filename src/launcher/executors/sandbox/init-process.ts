import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SANDBOX_LAYOUT } from "../../../contract/internal/sandbox-paths.js";
import { readFileRange } from "../../../util/read-file-range.js";
import type { ContainerState, Mount } from "./container-spec.js";

// How to call images/init, which is PID 1 in every container, and how to read its status.

const IO_DIR = "/.agentbox/io";
/** Where a check appends its test reports. */
export const REPORTS_FILE = `${IO_DIR}/reports`;
export const HOME_SEED_DIR = "/.agentbox/seed";

export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

export interface InitOptions {
  timeoutMs: number;
  /** From SIGTERM to SIGKILL. */
  graceMs: number;
  /** Later bytes are dropped. */
  stdoutBytes: number;
  /** Of later bytes, the last 64 KiB are kept. Without this, stderr goes to stdout, which then keeps such a tail. */
  stderrBytes?: number;
  maxFileBytes?: number;
  relay?: boolean;
  /** Files to copy from `HOME_SEED_DIR` into the home folder. */
  seeds?: string[];
  /** Init writes to the `ready` file once the port accepts a connection and the command succeeds. */
  ready?: { port?: number | undefined; argv?: string[] | undefined };
}

export function initCommandLine(options: InitOptions, argv: string[]): string[] {
  const { timeoutMs, graceMs, stdoutBytes, stderrBytes, maxFileBytes, relay, seeds = [], ready } = options;
  return [
    `${SANDBOX_LAYOUT.tools}/init`,
    ...[`--timeout-ms=${timeoutMs}`, `--grace-ms=${graceMs}`, `--stdout-bytes=${stdoutBytes}`],
    stderrBytes === undefined ? "--merge" : `--stderr-bytes=${stderrBytes}`,
    ...(maxFileBytes ? [`--file-bytes=${maxFileBytes}`] : []),
    ...(relay ? [`--relay-port=${SANDBOX_LAYOUT.relayPort}`, `--relay-socket=${SANDBOX_LAYOUT.socket}`] : []),
    ...seeds.map((path) => `--seed=${path}`),
    ...(ready?.port ? [`--ready-port=${ready.port}`] : []),
    ...(ready?.argv ?? []).map((argument) => `--ready-arg=${argument}`),
    "--",
    ...argv,
  ];
}

type InitOutputFile = "stdout" | "stderr" | "status" | "ready" | "reports";

/** Each file is mounted by itself, so that the container can neither replace it nor see the files beside it. */
export function initFileMounts(dir: string, outputs: InitOutputFile[], stdin?: string): Mount[] {
  return [
    ...outputs.map((file) => ({ source: join(dir, file), target: `${IO_DIR}/${file}`, writable: true })),
    ...(stdin ? [{ source: stdin, target: SANDBOX_LAYOUT.prompt }] : []),
  ];
}

export interface InitStatus {
  ended: "exit" | "deadline" | "stopped" | "spawn";
  code: number;
}

/** The program can write the status file too, so it counts only if init, which writes last, exited with 0. */
export function parseInitStatus(text: string, initExitCode: number): InitStatus | undefined {
  const match = initExitCode === 0 ? /^(exit|deadline|stopped|spawn) (\d{1,3})\n$/.exec(text) : null;
  return match ? { ended: match[1] as InitStatus["ended"], code: Number(match[2]) } : undefined;
}

/** Writes a file with exactly this mode, whatever the umask. */
export function writeFileWithMode(path: string, content: string, mode: number): void {
  writeFileSync(path, content, { mode });
  chmodSync(path, mode);
}

/** Makes the files that init writes. The container's user can write to them, but cannot read or chmod them. */
export function createInitOutputFiles(dir: string): void {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  writeFileWithMode(join(dir, "stdout"), "", 0o622);
  writeFileWithMode(join(dir, "stderr"), "", 0o622);
  writeFileWithMode(join(dir, "reports"), "", 0o622);
  // It is not empty, so that its disk block is allocated before the disk can fill.
  writeFileWithMode(join(dir, "status"), "\n", 0o622);
}

/** Whether init has written to any of them. */
export function hasInitOutput(dir: string): boolean {
  return ["stdout", "stderr", "status"].some((file) => !/^\n?$/.test(readFileTail(join(dir, file), 2)));
}

/** At most the last `maxBytes` of a file that a container could write; empty if it is missing. */
export function readFileTail(path: string, maxBytes: number): string {
  return readFileRange(path, { tail: maxBytes }).data.toString();
}

/** The status that init wrote, unless the container died before that. */
export function readInitStatus(dir: string, container: ContainerState): InitStatus | undefined {
  return parseInitStatus(readFileTail(join(dir, "status"), 64), container.exitCode);
}
