import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type Command, Option } from "commander";
import { AgentboxError, FAILURE_KINDS } from "../../contract/errors.js";
import type { StatsRequest } from "../../contract/public/log-api.js";
import { createLogFilter } from "../../delegation-log/filter.js";
import { FINAL_STATES } from "../../delegation-log/parse-line.js";
import { readGlobalFlags } from "../command-helpers.js";
import { printToStderr } from "../output.js";

export type LogFilterFlags = Omit<StatsRequest, "by"> & { time_zone: string };
export type LogOutputFormat = "table" | "json" | "csv";

/** The flags that `log` and `stats` share. */
export function addLogFlags(command: Command): Command {
  return command
    .option(
      "--since <time>",
      "Start time: 12h (ago), today, yesterday, this-week, last-month, 2026-01-31 or 2026-01-31T08:00",
    )
    .option("--until <time>", "End time, written like the start time; a date includes that whole day")
    .option("--time-zone <zone>", "The time zone, such as UTC or Europe/Berlin (default: this machine's)")
    .option("--user <name>", "Only this user's tasks")
    .option("--repo <path>", "Only tasks in this repository")
    .option("--model <name>", "Only tasks that used this model")
    .option("--agent <name>", "Only tasks that used this agent")
    .addOption(new Option("--state <state>", "Only tasks in this state").choices(FINAL_STATES))
    .addOption(new Option("--kind <kind>", "Only failures of this kind").choices(FAILURE_KINDS))
    .option("--csv", "Print CSV");
}

/** The top folder, as the log has it. A folder that is gone is taken as it is. */
function findRepositoryRoot(path: string): string {
  if (!existsSync(path)) return resolve(path);
  const real = realpathSync(path);
  for (let folder = real; folder !== "/"; folder = dirname(folder)) if (existsSync(join(folder, ".git"))) return folder;
  return real;
}

/** With an unknown TZ, Node keeps UTC and has no name for it. */
function localZone(): string {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  return timeZone && timeZone !== "Etc/Unknown" ? timeZone : "UTC";
}

/** Times such as `12h` are fixed here, so that they do not move from page to page. */
export function readFilterFlags(command: Command): LogFilterFlags {
  const flags = command.opts();
  const empty = Object.keys(flags).find((name) => flags[name] === "");
  if (empty) throw new AgentboxError("invalid_request", `The value for ${empty} is empty; give one, or omit the flag.`);
  const { since, until, timeZone: time_zone = localZone(), user, repo, model, agent, state, kind } = flags;
  const { sinceMs, untilMs } = createLogFilter({ since, until, time_zone });
  const iso = (ms: number): string => new Date(Math.min(ms, Date.UTC(9999, 0))).toISOString();
  const period = { since: since && iso(sinceMs), until: until && iso(untilMs), time_zone };
  return { ...period, user, repo: repo && findRepositoryRoot(repo), model, agent, state, kind };
}

export function readOutputFormat(command: Command): LogOutputFormat {
  const [{ json }, { csv }] = [readGlobalFlags(command), command.opts()];
  if (json && csv) throw new AgentboxError("invalid_request", "Give --json or --csv, not both.");
  return json ? "json" : csv ? "csv" : "table";
}

export function warnOfDamagedLines(lines: number): void {
  if (lines > 0) printToStderr(`Skipped ${lines} damaged ${lines === 1 ? "line" : "lines"} of the log.`);
}
