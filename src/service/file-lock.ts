import { spawnSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { AgentboxError } from "../contract/errors.js";

/**
 * Takes a lock that the kernel drops when the process dies, and returns its release; undefined if it is held.
 * Unlike a pid file or an abstract socket it holds across containers. Node has no `flock`, so the program of that name
 * takes it on a descriptor of ours, where it stays after the program has ended.
 */
export function tryLock(path: string): (() => void) | undefined {
  let descriptor: number | undefined = openSync(path, "a", 0o600);
  const release = (): void => {
    if (descriptor !== undefined) closeSync(descriptor);
    descriptor = undefined;
  };
  const { status, stderr, error } = spawnSync("flock", ["-xn", "3"], {
    stdio: ["ignore", "ignore", "pipe", descriptor],
    env: { PATH: ["/usr/bin", "/bin", process.env.PATH].filter(Boolean).join(":") },
    encoding: "utf8",
  });
  if (status === 0) return release;
  release();
  if (status === 1 && stderr === "") return undefined;
  const problem = error ? `flock cannot be run (${error.message}); install util-linux` : stderr.trim();
  throw new AgentboxError("invalid_state", `Cannot lock ${path}: ${problem || "flock was interrupted"}.`);
}
