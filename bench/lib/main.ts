// npm run bench -- [NAME]...
//
// Each file in bench/ is a benchmark. Its default export returns figures: { name, value, unit, atMost?, atLeast? }.
// The run fails if a figure is above its `atMost` or below its `atLeast`.
import { readdirSync } from "node:fs";
import { cpus, loadavg, totalmem } from "node:os";

const folder = new URL("../", import.meta.url);
const known = readdirSync(folder).flatMap((file) => (file.endsWith(".ts") ? [file.slice(0, -".ts".length)] : []));
const asked = process.argv.slice(2);
const unknown = asked.find((name) => !known.includes(name));
if (unknown !== undefined) {
  console.error(`There is no benchmark ${JSON.stringify(unknown)}; choose from ${known.join(", ")}.`);
  process.exit(64);
}

console.log(`${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
for (const benchmark of asked.length > 0 ? asked : known) {
  console.log(`\n${benchmark} (load ${loadavg()[0].toFixed(1)})`);
  const { default: run } = await import(new URL(`${benchmark}.ts`, folder).href);
  for (const { name, value, unit, atMost, atLeast } of await run()) {
    const met = (atMost === undefined || value <= atMost) && (atLeast === undefined || value >= atLeast);
    const target = atMost ?? atLeast;
    const verdict = target === undefined ? "" : `${met ? "meets" : "MISSES"} ${target}`;
    console.log(`  ${name.padEnd(48)} ${value.toFixed(1).padStart(8)} ${unit.padEnd(4)} ${verdict}`.trimEnd());
    if (!met) process.exitCode = 1;
  }
}
