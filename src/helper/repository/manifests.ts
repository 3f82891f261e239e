import { createHash } from "node:crypto";
import type { Manifests } from "../../contract/environment-api.js";
import type { Git } from "../git/git.js";
import { GITLINK_MODE, listTree } from "../git/objects.js";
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
const MANIFEST = new RegExp(`(^|/)(${NAMES.map(({ source }) => source).join("|")})$`);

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
  const files = await listTree(git, commit, "--full-tree");
  const manifests = files.filter(({ path }) => isManifest(path));
  const present = files.filter(({ path }) => READ.includes(path)).map(({ path }) => path);
  const texts = await readFiles(git, commit, present);
  const projectFile = texts[PROJECT_FILE];
  const words = projectFile && "text" in projectFile ? (projectFile.text.match(/[\w./-]+/g) ?? []) : [];
  const wanted = new Set(words.map((word) => word.replace(/^\.\//, "")));
  const mentioned = files.filter(({ path }) => wanted.has(path)).slice(0, MAX_LISTED);
  const included = includedBy(texts["requirements.txt"]);
  // A submodule may hold manifests of its own.
  const others = files.filter(({ path, mode }) => mode === GITLINK_MODE || included.has(path));
  return {
    commit,
    digest: createHash("sha256")
      .update(JSON.stringify([...manifests, ...others].map(({ path, id }) => [path, id])))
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
