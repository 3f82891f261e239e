// Reads git's patch a line at a time, since it may be 16 MiB. A string holds one byte in each character.
import type { DiffFile, DiffLine } from "../../contract/public/dashboard-api.js";
import type { FlagCode } from "../../contract/public/review-flags.js";
import { isTestRunnerHookLine } from "../../helper/review/check-config/test-runner-hooks.js";
import { containsSecret, hasBidiCharacters, unquotePath } from "../../helper/review/scan-patch.js";

const MAX_LINES = 5000;
const MAX_LINE_CHARS = 2000;
const MAX_PATH_CHARS = 1000;
const MAX_SCANNED_BYTES = 100_000;
const LINE_TYPES: Record<string, DiffLine["type"]> = { "@": "hunk", "+": "added", "-": "deleted", "\\": "remark" };

const decode = (bytes: string, maxChars: number): string =>
  Buffer.from(bytes.slice(0, 4 * maxChars), "latin1")
    .toString()
    .slice(0, maxChars);
const readPath = (quoted: string): string => decode(unquotePath(quoted), MAX_PATH_CHARS);

function findLineFlags(path: string, line: string): FlagCode[] | undefined {
  const flags: FlagCode[] = [];
  if (containsSecret(line)) flags.push("possible_secret");
  if (hasBidiCharacters(line)) flags.push("direction_characters");
  if (isTestRunnerHookLine(path, line)) flags.push("check_config_changed");
  return flags.length > 0 ? flags : undefined;
}

/** One file's part of a patch. */
class FileReader {
  readonly file: DiffFile;
  #inHunks = false;
  #oldNumber = 0;
  #newNumber = 0;
  readonly #lineEnds = new Set<boolean>();

  /** Unless the file was renamed, which a later line says, the header has the same name twice. */
  constructor(header: string, offset: number, withLines: boolean) {
    const names = header.slice("diff --git ".length);
    const path = readPath(names.slice((names.length + 1) / 2)).slice("b/".length);
    this.file = { path, insertions: 0, deletions: 0, offset, lines: withLines ? [] : undefined };
  }

  read(line: string): void {
    this.#inHunks ||= line.startsWith("@@");
    if (this.#inHunks) this.#readHunkLine(line);
    else this.#readHeaderLine(line);
  }

  #readHeaderLine(line: string): void {
    const { file } = this;
    const [, key, value = ""] =
      /^(rename from|rename to|(?:old|new|new file|deleted file) mode|Binary files) (.*)/s.exec(line) ?? [];
    if (key === "rename from") file.old_path = readPath(value);
    else if (key === "rename to") file.path = readPath(value);
    else if (key === "Binary files") file.binary = true;
    else if (key) file[key.startsWith("new") ? "new_mode" : "old_mode"] = value;
  }

  #readHunkLine(line: string): void {
    const { file } = this;
    const type = LINE_TYPES[line.charAt(0)] ?? "context";
    const isText = type !== "hunk" && type !== "remark";
    if (type === "hunk")
      [this.#oldNumber = 0, this.#newNumber = 0] = /-(\d+)\S* \+(\d+)/.exec(line)?.slice(1).map(Number) ?? [];
    if (type === "added") file.insertions++;
    if (type === "deleted") file.deletions++;
    if (isText && this.#lineEnds.add(line.endsWith("\r")).size > 1) file.mixed_line_ends = true;
    const old_number = isText && type !== "added" ? this.#oldNumber++ : undefined;
    const new_number = isText && type !== "deleted" ? this.#newNumber++ : undefined;
    if (!file.lines) return;
    if (file.lines.length >= MAX_LINES) {
      file.more_lines = true;
      return;
    }
    const bytes = isText ? line.slice(1) : line;
    const flags = type === "added" ? findLineFlags(file.path, bytes.slice(0, MAX_SCANNED_BYTES)) : undefined;
    const text = decode(bytes, MAX_LINE_CHARS + 1);
    const shown = text.length > MAX_LINE_CHARS ? `${text.slice(0, MAX_LINE_CHARS)}…` : text;
    file.lines.push({ type, old_number, new_number, text: shown, flags });
  }
}

/** The files of a patch that begins at byte `offset`. With `withLines`, only the first. */
export async function* parsePatch(
  chunks: AsyncIterable<string>,
  offset: number,
  withLines: boolean,
): AsyncGenerator<DiffFile> {
  let reader: FileReader | undefined;
  let [at, partial] = [offset, ""];
  for await (const chunk of chunks) {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() as string;
    for (const line of lines) {
      if (line.startsWith("diff --git ")) {
        if (reader) yield reader.file;
        if (reader && withLines) return;
        reader = new FileReader(line, at, withLines);
      } else reader?.read(line);
      at += line.length + 1;
    }
    if (reader?.file.more_lines) break;
  }
  if (reader) yield reader.file;
}
