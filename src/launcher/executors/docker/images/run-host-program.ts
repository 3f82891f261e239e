import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { errnoCode } from "../../../../util/errors.js";
import type { LineListener } from "../engine/image-client.js";

const LINES_IN_ERROR = 8;

/** Runs one of the host's programs and gives its stdout. A failure carries the end of its stderr. */
export async function runHostProgram(program: string, args: string[], onStderrLine?: LineListener): Promise<string> {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  let recent: string[] = [];
  createInterface({ input: child.stderr }).on("line", (line) => {
    recent = [...recent, line].slice(-LINES_IN_ERROR);
    onStderrLine?.(line);
  });
  const [stdout, [code, signal]] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error) => {
    throw new Error(errnoCode(error) === "ENOENT" ? `${program} is not installed` : `${program}: ${error.message}`);
  });
  if (code === 0) return stdout;
  throw new Error([`${program} ended with ${signal ?? `exit code ${code}`}`, ...recent].join("\n  "));
}
