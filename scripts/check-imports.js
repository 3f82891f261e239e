// Fails if folders of the source import one another in a cycle. Biome sees only cycles between files.
// In each folder, every subfolder counts as one unit and every file as another. Imports of types count too.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const root = process.argv[2] ?? "src";
const RELATIVE_IMPORT = /\b(?:from |import |import\()"(\.\.?\/[^"]+)"/g;
const partsOf = (path) => path.replace(/\.(tsx?|js)$/, "").split("/");

/** For each unit, the units beside it that it imports, with one import as an example. */
const imports = new Map();
for (const file of readdirSync(root, { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
  for (const [, specifier] of readFileSync(join(root, file), "utf8").matchAll(RELATIVE_IMPORT)) {
    const [from, to] = [partsOf(file), partsOf(join(dirname(file), specifier))];
    const depth = from.findIndex((part, at) => part !== to[at]) + 1;
    const unitOf = (parts) => parts.slice(0, depth).join("/");
    if (!imports.has(unitOf(from))) imports.set(unitOf(from), new Map());
    imports.get(unitOf(from)).set(unitOf(to), `${join(root, file)} imports ${specifier}`);
  }
}

const visited = new Set();
function visit(unit, path) {
  if (path.includes(unit)) {
    const cycle = [...path.slice(path.indexOf(unit)), unit];
    const examples = cycle.slice(1).map((to, at) => `  ${imports.get(cycle[at]).get(to)}`);
    console.error([`There is an import cycle: ${cycle.join(" -> ")}`, ...examples].join("\n"));
    process.exitCode = 1;
  } else if (!visited.has(unit)) {
    visited.add(unit);
    for (const next of imports.get(unit)?.keys() ?? []) visit(next, [...path, unit]);
  }
}
for (const unit of imports.keys()) visit(unit, []);
