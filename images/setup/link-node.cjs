// Run in the workspace after a set-up. Turns each installed copy of one of its folders into a link to that folder.
const fs = require("node:fs");
const { basename, dirname, join, relative, resolve } = require("node:path");

const LOCAL_SPEC = /^(?:file:|(?=\.\.?(?:\/|$)|\/))(.*)/;

function readManifest(folder) {
  try {
    return Object(JSON.parse(fs.readFileSync(join(folder, "package.json"), "utf8")));
  } catch {
    return undefined;
  }
}

/** Every real folder with a manifest, outer ones first. */
function* packagesIn(folder) {
  const manifest = readManifest(folder);
  if (manifest) yield { folder, manifest, text: JSON.stringify(manifest) };
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory() && entry.name !== ".git" && isReadable(path)) yield* packagesIn(path);
  }
}

function isReadable(path) {
  try {
    fs.accessSync(path, fs.constants.R_OK | fs.constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

const stringsIn = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(stringsIn));
const needs = (manifest) => [manifest.dependencies, manifest.optionalDependencies, manifest.peerDependencies];
const isInstalled = ({ folder }) => /\/node_modules\/(@[^/]+\/)?[^/]+$/.test(folder);

function foldersNamedBy({ folder, manifest }) {
  const specs = stringsIn([needs(manifest), manifest.devDependencies, manifest.overrides, manifest.resolutions]);
  return specs.filter((spec) => LOCAL_SPEC.test(spec)).map((spec) => resolve(folder, LOCAL_SPEC.exec(spec)[1]));
}

/** Where Node finds a package from this folder. */
function lookUp(name, from) {
  const path = join(from, "node_modules", name);
  if (fs.existsSync(path)) return fs.realpathSync(path);
  return from === "/" ? undefined : lookUp(name, dirname(from));
}

function link(path, target) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.rmSync(path, { force: true });
  fs.symlinkSync(relative(fs.realpathSync(dirname(path)), target), path);
}

const all = [...packagesIn(process.cwd())];
const own = all.filter(({ folder }) => !folder.includes("/node_modules/"));
const named = new Set(own.flatMap(foldersNamedBy));

/** A registry's release can have the same manifest, so the folder must be asked for, or pnpm must call it local. */
function sourceOf({ folder, text }) {
  const alike = own.filter((source) => source.text === text);
  const source = alike.filter((each) => named.has(each.folder) || /\/\.pnpm\/[^/]*file\+/.test(folder));
  // A native addon is built in the copy alone.
  return source.length === 1 && !fs.existsSync(join(folder, "binding.gyp")) ? source[0].folder : undefined;
}

const copies = all.filter(isInstalled).flatMap((each) => {
  const source = sourceOf(each);
  return source ? [{ ...each, source }] : [];
});

// The copy is only moved aside, since dependencies may be nested in it. Inner ones go first, while their paths hold.
const moved = new Map();
for (const { folder } of [...copies].reverse()) moved.set(folder, join(dirname(folder), `.${basename(folder)}.copy`));
const afterMoves = (path) =>
  [...moved].reduce((at, [from, to]) => (at.startsWith(`${from}/`) ? to + at.slice(from.length) : at), path);
const sources = new Map(copies.map(({ folder, source }) => [folder, source]));

// Node resolves from a link's target, so the folder must find there what its copy found.
const links = new Map();
for (const { folder, manifest, source } of copies) {
  for (const name of needs(manifest).flatMap((names) => Object.keys(names ?? {}))) {
    const [found, path] = [lookUp(name, folder), join(source, "node_modules", name)];
    if (!found || found === lookUp(name, source) || fs.existsSync(path)) continue;
    links.set(path, sources.get(found) ?? afterMoves(found));
  }
}
for (const [folder, aside] of moved) fs.renameSync(folder, aside);
for (const { folder, source } of copies) link(afterMoves(folder), source);
for (const [path, target] of links) link(path, target);
