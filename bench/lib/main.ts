// npm run bench -- [NAME]...
// npm run bench -- NAME ARGUMENT...
//
// Each file in bench/ is a benchmark. Its default export returns figures: { name, value, unit, atMost?, atLeast? }.
// The run fails if a figure is above its `atMost` or below its `atLeast`.
// One that exports `usage` takes the arguments after its name, and runs only when it is named.
import { readdirSync } from "node:fs";
import { cpus, loadavg, totalmem } from "node:os";
import { UsageError } from "./usage-error.js";

const folder = new URL("../", import.meta.url);
const known = readdirSync(folder).flatMap((file) => (file.endsWith(".ts") ? [file.slice(0, -".ts".length)] : []));
const load = (name) => import(new URL(`${name}.ts`, folder).href);

/** The benchmarks to run, each with its arguments. */
async function choose(words) {
  const chosen = [];
  for (const [index, name] of (words.length > 0 ? words : known).entries()) {
    if (!known.includes(name)) {
      throw new UsageError(`There is no benchmark ${JSON.stringify(name)}; choose from ${known.join(", ")}.`);
    }
    const { default: run, usage } = await load(name);
    if (usage === undefined) chosen.push({ name, run, args: [] });
    if (usage === undefined || words.length === 0) continue;
    const args = words.slice(index + 1);
    if (args.length === 0) throw new UsageError(`Run it as: npm run bench -- ${name} ${usage}`);
    return [...chosen, { name, run, args }];
  }
  return chosen;
}

function print({ name, value, unit, atMost, atLeast }) {
  const met = (atMost === undefined || value <= atMost) && (atLeast === undefined || value >= atLeast);
  const target = atMost ?? atLeast;
  const verdict = target === undefined ? "" : `${met ? "meets" : "MISSES"} ${target}`;
  console.log(`  ${name.padEnd(48)} ${value.toFixed(1).padStart(8)} ${unit.padEnd(4)} ${verdict}`.trimEnd());
  if (!met) process.exitCode = 1;
}

try {
  const chosen = await choose(process.argv.slice(2));
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${cpus().length} x ${cpus()[0]?.model}, ${memory}, Node ${process.version}`);
  for (const { name, run, args } of chosen) {
    console.log(`\n${name} (load ${loadavg()[0].toFixed(1)})`);
    for (const figure of await run(args)) print(figure);
  }
} catch (error) {
  if (!(error instanceof UsageError)) throw error;
  console.error(error.message);
  process.exitCode = 64;
}
