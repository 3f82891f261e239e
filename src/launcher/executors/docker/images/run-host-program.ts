import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { errnoOf } from "../../../../util/errors.js";
import type { LineListener } from "../engine/image-client.js";

const LINES_IN_ERROR = 8;

/** Runs one of the host's programs and gives its stdout. A failure carries the end of its stderr. */
export function runHostProgram(program: string, args: string[], onStderrLine?: LineListener): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
    let stdout = "";
    let recent: string[] = [];
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      stdout += chunk;
    });
    createInterface({ input: child.stderr }).on("line", (line) => {
      recent = [...recent, line].slice(-LINES_IN_ERROR);
      onStderrLine?.(line);
    });
    child.on("error", (error) => {
      reject(new Error(errnoOf(error) === "ENOENT" ? `${program} is not installed` : `${program}: ${error.message}`));
    });
    child.on("close", (code, signal) => {
      if (code === 0) resolve(stdout);
      else reject(new Error([`${program} ended with ${signal ?? `exit code ${code}`}`, ...recent].join("\n  ")));
    });
  });
}
