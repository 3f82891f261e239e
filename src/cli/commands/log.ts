import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { hasCode } from "../../contract/errors.js";
import { LOG_TYPES, type LogPage, type LogRequest } from "../../contract/public/log-api.js";
import { Zone } from "../../delegation-log/time.js";
import { type Define, globalsOf } from "../command.js";
import { addSharedFlags, filtersOf, formatOf, warnOfDamage } from "../log/flags.js";
import { lineRenderer } from "../log/render-lines.js";
import { findSource, type Source } from "../log/source.js";
import { note } from "../output.js";

const POLL_MS = 500;
const LINES_BEFORE_FOLLOWING = 10;

function parseCount(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 1.");
}

/** The place before the last `count` matches. They are read again from there, so that none need be held. */
async function cursorBefore(source: Source, request: LogRequest, count: number): Promise<string | undefined> {
  let cursor: string | undefined;
  for (let left = count; left > 0; ) {
    const page = await source.page({ ...request, cursor, limit: Math.min(left, source.pageLines) });
    cursor = page.cursor;
    left = page.more ? left - page.lines.length : 0;
  }
  return cursor;
}

/** Waits out a restart of the daemon. */
async function patiently(read: () => Promise<LogPage>): Promise<LogPage> {
  for (let told = false; ; told = true) {
    try {
      return await read();
    } catch (error) {
      if (!hasCode(error, "daemon_unavailable")) throw error;
      if (!told) note("agentbox does not answer; waiting for it.");
      await sleep(POLL_MS);
    }
  }
}

/** Resolves once the reader has taken the lines, and says whether there still is one. */
function write(lines: string[]): Promise<boolean> {
  if (lines.length === 0) return Promise.resolve(true);
  return new Promise((resolve) => process.stdout.write(`${lines.join("\n")}\n`, (error) => resolve(!error)));
}

async function run(command: Command): Promise<void> {
  const [format, filters] = [formatOf(command), filtersOf(command)];
  const { type, handle, follow, last } = command.opts();
  const request = { ...filters, type, handle };
  const render = lineRenderer(format, new Zone(filters.time_zone));
  const source = findSource(globalsOf(command).config);
  const count = last ?? (follow && !filters.since ? LINES_BEFORE_FOLLOWING : 0);
  let cursor = await cursorBefore(source, request, count);
  const read = (): Promise<LogPage> => source.page({ ...request, order: "oldest", cursor, limit: source.pageLines });
  let matched = 0;
  for (let page = await read(); await write(render(page.lines)); page = await (follow ? patiently(read) : read())) {
    warnOfDamage(page.damaged);
    matched += page.lines.length;
    cursor = page.cursor;
    if (page.more) continue;
    if (!follow) return matched === 0 && format === "table" ? note("No line of the log matches.") : undefined;
    await sleep(POLL_MS);
  }
}

export const define: Define = (command) => {
  addSharedFlags(command)
    .addOption(new Option("--type <type>", "Only lines of this type").choices(LOG_TYPES))
    .option("--handle <handle>", "Only this task's")
    .option("-n, --last <count>", "Only the last so many", parseCount)
    .addOption(new Option("-f, --follow", "Print the last 10, then each new line").conflicts("until"))
    .action(() => run(command));
};
