// A folder of clones, with what lies beside them. The clones are only ever read.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { git } from "../../../test/support/repos.js";
import { UsageError } from "../usage-error.js";
import { languageOf } from "./source-files.js";

const ifThere = (path) => (fs.existsSync(path) ? path : undefined);

function cloneOf(dir, name) {
  const path = join(dir, name);
  const projectFile = ifThere(join(dir, `${name}.agentbox.yaml`));
  const logs = join(dir, ".bench/logs");
  return {
    name,
    path,
    language: languageOf(fs.readdirSync(path)),
    projectFile: projectFile && fs.readFileSync(projectFile, "utf8"),
    byHandScripts: ["by-hand.sh", `${name}.by-hand.sh`].flatMap((file) => ifThere(join(dir, file)) ?? []),
    resultsFile: join(dir, ".bench/by-hand.json"),
    logFile(label) {
      fs.mkdirSync(logs, { recursive: true });
      return join(logs, `${name}.${label}.log`);
    },
  };
}

/** The named clones in `folder`, or all of them. */
export function findClones(folder, names) {
  // npm runs a script in the package's folder, and says where it was called.
  const asked = resolve(process.env.INIT_CWD ?? ".", folder);
  if (!fs.statSync(asked, { throwIfNoEntry: false })?.isDirectory()) throw new UsageError(`${asked} is not a folder.`);
  const dir = fs.realpathSync(asked);
  const known = fs.readdirSync(dir).filter((name) => fs.existsSync(join(dir, name, ".git")));
  if (known.length === 0) throw new UsageError(`${dir} holds no git clone.`);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new UsageError(`${dir} has no clone ${JSON.stringify(unknown)}; choose from ${known.join(", ")}.`);
  }
  return { dir, clones: (names.length > 0 ? names : known).map((name) => cloneOf(dir, name)) };
}

/** A clone of `source` that is removed at the end of its scope. It keeps the name, which some tests look at. */
export function scratchClone(source, name, within = tmpdir()) {
  const parent = fs.realpathSync(fs.mkdtempSync(join(within, "abx-bench-")));
  const path = join(parent, name);
  git(parent, "clone", "--quiet", source, path);
  return { path, [Symbol.dispose]: () => fs.rmSync(parent, { recursive: true, force: true, maxRetries: 5 }) };
}
