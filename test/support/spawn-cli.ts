import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("../../bin/agentbox.js", import.meta.url));
/** A process that ends within seconds takes a quarter less CPU time without optimising, early collections and realpath. */
export const QUICK_START = [
  "--preserve-symlinks",
  "--no-opt",
  "--single-threaded",
  "--min-semi-space-size=32",
  "--initial-old-space-size=256",
];

/** Starts the built CLI with no variable but PATH and `env`. `output` fills as it runs; `done` adds the exit code. */
export function spawnCli(args, { env = {}, cwd = undefined, stdin = "" } = {}) {
  const child = spawn(process.execPath, [...QUICK_START, CLI, ...args], {
    cwd,
    env: { PATH: process.env.PATH, HOME: "/nonexistent", ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      output[stream] += text;
    });
  }
  child.stdin.on("error", () => {}).end(stdin);
  const done = new Promise((resolve) => child.on("close", (code) => resolve({ ...output, code })));
  return { child, output, done };
}

export const runCli = (args, options) => spawnCli(args, options).done;
