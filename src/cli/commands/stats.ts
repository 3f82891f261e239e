import { type Command, Option } from "commander";
import { STATS_GROUPINGS } from "../../contract/public/log-api.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { addLogFlags, readFilterFlags, readOutputFormat, warnOfDamagedLines } from "../log/flags.js";
import { openLogReader } from "../log/log-reader.js";
import { renderStatsCsv, renderStatsTable } from "../render/stats.js";

export default function defineStatsCommand(command: Command): void {
  command.addOption(new Option("--by <what>", "What to group by").choices(STATS_GROUPINGS).default("model"));
  addLogFlags(command).action(async ({ by }) => {
    const [format, filters] = [readOutputFormat(command), readFilterFlags(command)];
    const stats = await openLogReader(readGlobalFlags(command).config).stats({ ...filters, by });
    printResult(command, stats, format === "csv" ? renderStatsCsv(stats) : renderStatsTable(stats));
    warnOfDamagedLines(stats.damaged);
  });
}
