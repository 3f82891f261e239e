import { createHash } from "node:crypto";
import type { Manifests } from "../../contract/environment-api.js";
import type { Git } from "../git/git.js";
import { type Entry, GITLINK_MODE, treeEntry, treePath } from "../git/objects.js";
import { readFiles } from "./read-files.js";

const PROJECT_FILE = ".agentbox.yaml";
const READ = [PROJECT_FILE, "package.json", "pyproject.toml", "requirements.txt"];
const MAX_LISTED = 200;

const NAMES = [
  /package(-lock)?\.json|npm-shrinkwrap\.json|\.npmrc|pnpm-(lock|workspace)\.yaml|\.pnpmfile\.cjs/,
  /yarn\.lock|\.yarnrc(\.yml)?|patches\/[^/]+\.patch|[^/]+\.(tgz|whl)/,
  /pyproject\.toml|setup\.(py|cfg)|uv\.(lock|toml)|poetry\.lock|Pipfile(\.lock)?|\.python-version/,
  /([\w.-]+[-_])?(requirements|constraints)([-_.][\w.-]+)?\.txt|requirements\/[^/]+\.txt/,
  /go\.(mod|sum|work)|Cargo\.(toml|lock)|Gemfile(\.lock)?|composer\.(json|lock)/,
  /pom\.xml|(build|settings)\.gradle(\.kts)?|gradle\.lockfile|libs\.versions\.toml/,
];
const NAME = NAMES.map(({ source }) => source).join("|");
const MANIFEST = new RegExp(`(^|/)(${NAME})$`);
/** Matches at least the `ls-tree` records of manifests, submodules and the project file. */
const LIKELY = new RegExp(`^${GITLINK_MODE}|[\t/](${NAME}|${PROJECT_FILE})$`);

/** Whether a change to this file can change what a package manager installs. */
export function isManifest(path: string): boolean {
  return MANIFEST.test(path);
}

/** The lists that a requirements file names with `-r` or `-c`. */
function includedBy(file: Manifests["texts"][string] | undefined): Set<string> {
  const text = file && "text" in file ? file.text : "";
  const lines = text.matchAll(/^[ \t]*(?:-[rc]|--(?:requirement|constraint))[ \t=]*(?:\.\/)?(\S+)/gm);
  return new Set([...lines].map(([, path = ""]) => path));
}

async function survey(git: Git, commit: string): Promise<Manifests> {
  const records = await git.records(["ls-tree", "-r", "--full-tree", "-z", commit]);
  // Only what may matter is parsed: in a large repository the caller would wait longer for that than for git.
  const likely = records.filter((record) => LIKELY.test(record)).map(treeEntry);
  const named = (paths: Set<string>): Entry[] =>
    paths.size === 0 ? [] : records.filter((record) => paths.has(treePath(record))).map(treeEntry);
  const manifests = likely.filter(({ path }) => isManifest(path));
  const present = likely.map(({ path }) => path).filter((path) => READ.includes(path));
  const texts = await readFiles(git, commit, present);
  const projectFile = texts[PROJECT_FILE];
  const words = projectFile && "text" in projectFile ? (projectFile.text.match(/[\w./-]+/g) ?? []) : [];
  const mentioned = named(new Set(words.map((word) => word.replace(/^\.\//, "")))).slice(0, MAX_LISTED);
  // A submodule may hold manifests of its own.
  const submodules = likely.filter(({ mode }) => mode === GITLINK_MODE);
  const inputs = [...manifests, ...submodules, ...named(includedBy(texts["requirements.txt"]))];
  return {
    commit,
    digest: createHash("sha256")
      .update(JSON.stringify(inputs.map(({ path, id }) => [path, id])))
      .digest("hex"),
    top: manifests.flatMap(({ path }) => (path.includes("/") ? [] : path)).slice(0, MAX_LISTED),
    texts,
    mentioned: Object.fromEntries(mentioned.map(({ path, id }) => [path, id])),
  };
}

/** The manifests of the user's HEAD and of the pinned commit. */
export async function surveyManifests(
  git: Git,
  head: string,
  commit: string,
): Promise<{ head: Manifests; pinned: Manifests }> {
  const [pinned, other] = await Promise.all([survey(git, commit), head !== commit && survey(git, head)]);
  return { head: other || pinned, pinned };
}
