import { closeSync, fstatSync, ftruncateSync, openSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { errnoCode } from "../../util/errors.js";
import { syncInBackground } from "../../util/files.js";

/**
 * A file of JSON lines that only ever holds whole ones. A line survives `kill -9` once it is written, and a
 * power cut once `sync` has resolved.
 */
export class JsonLinesFile {
  readonly path: string;
  #backlog = "";
  #folderSynced = false;

  constructor(path: string) {
    this.path = path;
  }

  /** Reads the lines, and cuts off a torn last one so that the next starts cleanly. */
  recover(): string[] {
    let data: Buffer;
    try {
      data = readFileSync(this.path);
    } catch (error) {
      if (errnoCode(error) === "ENOENT") return [];
      throw error;
    }
    const end = data.lastIndexOf("\n") + 1;
    if (end < data.length) truncateSync(this.path, end);
    return data.toString("utf8", 0, end).split("\n").slice(0, -1);
  }

  /** Writes the line at once, or throws and leaves the file as it was. Call it before the action that it records. */
  append(value: object): void {
    this.#write(`${JSON.stringify(value)}\n`);
  }

  /** Buffers the line until a `flush` or `append` succeeds. Use it to record what has already happened. */
  queue(value: object): void {
    this.#backlog += `${JSON.stringify(value)}\n`;
  }

  flush(): void {
    if (this.#backlog) this.#write("");
  }

  /** Makes the lines written so far durable, and the first time also the file's entry in its folder. */
  async sync(): Promise<void> {
    await Promise.all([syncInBackground(this.path), this.#folderSynced || syncInBackground(dirname(this.path))]);
    this.#folderSynced = true;
  }

  #write(line: string): void {
    const fd = openSync(this.path, "a", 0o600);
    const { size } = fstatSync(fd);
    try {
      writeFileSync(fd, this.#backlog + line);
      this.#backlog = "";
    } catch (error) {
      if (fstatSync(fd).size > size) ftruncateSync(fd, size);
      throw error;
    } finally {
      closeSync(fd);
    }
  }
}
