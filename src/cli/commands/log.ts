import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { hasCode } from "../../contract/errors.js";
import { LOG_LINE_TYPES, type LogPage, type LogRequest } from "../../contract/public/log-api.js";
import { withMatchingRuns } from "../../contract/public/log-line-figures.js";
import { TimeZone } from "../../contract/time-zone.js";
import { retry } from "../../util/retry.js";
import { readGlobalFlags } from "../command-helpers.js";
import { addLogFlags, readFilterFlags, readOutputFormat, warnOfDamagedLines } from "../log/flags.js";
import { type LogReader, openLogReader } from "../log/log-reader.js";
import { flushStdout, printLine, printToStderr } from "../output.js";
import { createLogRenderer } from "../render/log-lines.js";

const POLL_MS = 500;
const LINES_BEFORE_FOLLOWING = 10;

function parseCount(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 1.");
}

/** The cursor before the last `count` matching lines. They are read again from there, to keep memory bounded. */
async function cursorBefore(source: LogReader, request: LogRequest, count: number): Promise<string | undefined> {
  let cursor: string | undefined;
  for (let left = count; left > 0; ) {
    const page = await source.page({ ...request, cursor, limit: Math.min(left, source.pageLines) });
    cursor = page.cursor;
    left = page.more ? left - page.lines.length : 0;
  }
  return cursor;
}

function retryUntilDaemonAnswers(read: () => Promise<LogPage>): Promise<LogPage> {
  return retry(read, {
    delayMs: (error, failures) => {
      if (!hasCode(error, "daemon_unavailable")) return undefined;
      if (failures === 1) printToStderr("agentbox does not answer; waiting for it.");
      return POLL_MS;
    },
  });
}

async function run(command: Command): Promise<void> {
  const [format, filters] = [readOutputFormat(command), readFilterFlags(command)];
  const { type, handle, follow, last } = command.opts();
  const request = { ...filters, type, handle };
  const render = createLogRenderer(format, new TimeZone(filters.time_zone));
  const source = openLogReader(readGlobalFlags(command).config);
  const count = last ?? (follow && !filters.since ? LINES_BEFORE_FOLLOWING : 0);
  let cursor = await cursorBefore(source, request, count);
  const read = (): Promise<LogPage> => source.page({ ...request, order: "oldest", cursor, limit: source.pageLines });
  const readNext = (): Promise<LogPage> => (follow ? retryUntilDaemonAnswers(read) : read());
  let matched = 0;
  for (let page = await read(); ; page = await readNext()) {
    const lines = render(format === "json" ? page.lines : page.lines.map((line) => withMatchingRuns(line, filters)));
    if (lines.length > 0) printLine(lines.join("\n"));
    if (!(await flushStdout())) return;
    warnOfDamagedLines(page.damaged);
    matched += page.lines.length;
    cursor = page.cursor;
    if (page.more) continue;
    if (!follow) return matched === 0 && format === "table" ? printToStderr("No line of the log matches.") : undefined;
    await sleep(POLL_MS);
  }
}

export default function defineLogCommand(command: Command): void {
  addLogFlags(command)
    .addOption(new Option("--type <type>", "Only lines of this type").choices(LOG_LINE_TYPES))
    .option("--handle <handle>", "Only lines about this task")
    .option("-n, --last <count>", "Only the last <count> lines", parseCount)
    .addOption(new Option("-f, --follow", "Print the last 10 lines, then each new one").conflicts("until"))
    .action(() => run(command));
}
