// npm run soak -- [COUNT]
import { runSoak } from "./run.js";
import { CYCLE } from "./tasks.js";

const MIN_COUNT = 2 * CYCLE.length;

const [given = "1000", ...extra] = process.argv.slice(2).filter((word) => word !== "--count");
const count = Number(given);
if (!Number.isInteger(count) || count < MIN_COUNT || extra.length > 0) {
  console.error(`Give one count of delegations, ${MIN_COUNT} or more: npm run soak -- 200`);
  process.exit(64);
}

const interrupt = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interrupt.abort());

const report = await runSoak({ count, signal: interrupt.signal, say: (line) => console.error(`soak: ${line}`) });
console.log(JSON.stringify(report, undefined, 2));
process.exitCode = report.violations.length > 0 ? 1 : 0;
