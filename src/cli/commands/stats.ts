import { Option } from "commander";
import { GROUPINGS } from "../../contract/public/log-api.js";
import { type Define, globalsOf, report } from "../command.js";
import { addSharedFlags, filtersOf, formatOf, warnOfDamage } from "../log/flags.js";
import { statsCsv, statsTable } from "../log/render-stats.js";
import { findSource } from "../log/source.js";

export const define: Define = (command) => {
  command.addOption(new Option("--by <what>", "What to group by").choices(GROUPINGS).default("model"));
  addSharedFlags(command).action(async ({ by }) => {
    const [format, filters] = [formatOf(command), filtersOf(command)];
    const stats = await findSource(globalsOf(command).config).stats({ ...filters, by });
    report(command, stats, format === "csv" ? statsCsv(stats) : statsTable(stats));
    warnOfDamage(stats.damaged);
  });
};
