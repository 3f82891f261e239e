import { appendFileSync, existsSync, watch } from "node:fs";
import { join } from "node:path";
import { ensureDir } from "../../../../util/files.js";
import { createOutputFiles, readFileTail, writeWithMode } from "../init/output-files.js";
import { HELPER_STDERR_BYTES, MAX_HELPER_ANSWER_BYTES } from "./helper-spec.js";

/** The files through which one helper gets its request and gives its answer. */
export class HelperFiles {
  readonly dir: string;

  constructor(dir: string) {
    this.dir = dir;
  }

  create(): void {
    createOutputFiles(ensureDir(this.dir, 0o700));
    writeWithMode(join(this.dir, "stdin"), "", 0o644);
  }

  /** The helper begins once it has read the newline. */
  send(request: unknown): void {
    appendFileSync(join(this.dir, "stdin"), `${JSON.stringify(request)}\n`);
  }

  /** Whether the helper is known to have done nothing yet. */
  awaitsRequest(): boolean {
    const stdin = join(this.dir, "stdin");
    return existsSync(stdin) && readFileTail(stdin, 1) !== "\n";
  }

  /** What the step printed, if it succeeded and that is JSON. Init writes the status once no other process is left. */
  answer(): { json: unknown } | undefined {
    try {
      if (readFileTail(join(this.dir, "status"), 64) !== "exit 0\n") return undefined;
      return { json: JSON.parse(readFileTail(join(this.dir, "stdout"), MAX_HELPER_ANSWER_BYTES)) };
    } catch {
      return undefined;
    }
  }

  /** Resolves once there is an answer, well before the engine reports the exit. It may never, so wait for that too. */
  answered(over: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      try {
        watch(join(this.dir, "status"), { signal: over }, () => this.answer() && resolve()).on("error", () => {});
      } catch {
        // The host has run out of inotify watches.
      }
    });
  }

  stderr(): string {
    return readFileTail(join(this.dir, "stderr"), 2 * HELPER_STDERR_BYTES);
  }
}
