import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { join } from "node:path";
import Database from "libsql";

// A folder as text that can be unpacked anywhere: { path: { mode, owner?, and one of text, base64, link or sql } }.

/** Stands for the folder's own path. */
const ROOT = "{{root}}";

export const withoutRoot = (value, root) => JSON.parse(JSON.stringify(value).replaceAll(root, ROOT));
export const withRoot = (value, root) => JSON.parse(JSON.stringify(value).replaceAll(ROOT, root));

function dumpDatabase(path) {
  const database = new Database(path);
  const all = (sql) => database.prepare(sql).all();
  const schema = all("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite_%'");
  const rowsOf = ({ name }) => {
    // This list leaves out the generated columns.
    const columns = all(`PRAGMA table_info(${name})`).map((column) => column.name);
    const values = columns.map((column) => `quote(${column})`).join(" || ', ' || ");
    const rows = all(`SELECT ${values} AS row FROM ${name} ORDER BY rowid`);
    return rows.map(({ row }) => `INSERT INTO ${name} (${columns.join(", ")}) VALUES (${row})`);
  };
  const statements = [
    ...schema.map(({ sql }) => sql),
    ...[...schema.filter(({ type }) => type === "table"), { name: "sqlite_sequence" }].flatMap(rowsOf),
    `PRAGMA user_version = ${all("PRAGMA user_version")[0].user_version}`,
  ];
  database.close();
  return statements;
}

function restoreDatabase(path, statements) {
  const database = new Database(path);
  database.exec(`BEGIN; ${statements.join(";\n")}; COMMIT`);
  database.close();
}

function contentOf(path, stats) {
  if (stats.isDirectory()) return {};
  if (stats.isSymbolicLink()) return { link: fs.readlinkSync(path) };
  if (path.endsWith(".db")) return { sql: dumpDatabase(path) };
  const bytes = fs.readFileSync(path);
  return isUtf8(bytes) && !bytes.includes(0) ? { text: bytes.toString() } : { base64: bytes.toString("base64") };
}

/** Everything in these folders of `root`, but for sockets and a database's side files. */
export function packFiles(root, folders) {
  const pack = (path) => {
    const stats = fs.lstatSync(join(root, path));
    if (stats.isSocket() || /\.db-(wal|shm)$/.test(path)) return [];
    const owner = stats.uid === process.getuid() ? undefined : stats.uid;
    const entry = { mode: (stats.mode & 0o7777).toString(8), owner, ...contentOf(join(root, path), stats) };
    const inside = stats.isDirectory() ? fs.readdirSync(join(root, path)).sort() : [];
    return [[path, entry], ...inside.flatMap((name) => pack(join(path, name)))];
  };
  return withoutRoot(Object.fromEntries(folders.flatMap(pack)), root);
}

export function unpackFiles(files, root) {
  for (const [name, { mode, owner, text, base64, link, sql }] of Object.entries(withRoot(files, root))) {
    const path = join(root, name);
    if (link !== undefined) {
      fs.symlinkSync(link, path);
      continue;
    }
    if (sql) restoreDatabase(path, sql);
    else if ((text ?? base64) !== undefined) fs.writeFileSync(path, text ?? Buffer.from(base64, "base64"));
    else fs.mkdirSync(path);
    // Only root can give a file away. Anyone else opens it to its owner by opening it to all.
    const canChown = process.getuid() === 0;
    if (owner && canChown) fs.chownSync(path, owner, owner);
    const bits = Number.parseInt(mode, 8);
    fs.chmodSync(path, owner && !canChown ? bits | (((bits >> 6) & 7) * 0o11) : bits);
  }
}
