import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { Manifests } from "../../contract/internal/environment-api.js";
import { isManifest, isReadByDetection, PROJECT_FILE_NAME, PYTHON_TEST_NAME } from "../../ecosystems/manifest-names.js";
import { bytesOf } from "../files.js";
import type { Git } from "../git/git.js";
import { type Entry, GITLINK_MODE, treeEntry, treePath } from "../git/objects.js";
import { readEntries } from "./read-files.js";

const PROJECT_FILE = ".agentbox.yaml";
const MAX_MENTIONED = 200;
const MAX_PATHS = 2000;
const MAX_READ = 400;
const MAX_MANIFEST_BYTES = 512 * 1024;
/** A pnpm lockfile begins with its version, and may be very long. */
const LOCKFILE_HEAD_BYTES = 32;
const MAX_LOCKFILE_HEADS = 4;

/** Matches at least the `ls-tree` records of submodules, the project file and all that detection is told of. */
const LIKELY = new RegExp(`^${GITLINK_MODE}|\t${PROJECT_FILE}$|${PROJECT_FILE_NAME.source}|${PYTHON_TEST_NAME.source}`);

const depthOf = ({ path }: Entry): number => path.split("/").length;
const nameOf = ({ path }: Entry): string => bytesOf(path).toString();

/** The lists that requirements files name with `-r` or `-c`. */
function includedLists(texts: Manifests["texts"]): Set<string> {
  const paths = Object.entries(texts).flatMap(([path, file]) => {
    const text = path.endsWith(".txt") && "text" in file ? file.text : "";
    const lines = text.matchAll(/^[ \t]*(?:-[rc]|--(?:requirement|constraint))[ \t=]*(\S+)/gm);
    return [...lines].map(([, name = ""]) => posix.join(posix.dirname(path), name));
  });
  return new Set(paths);
}

/** Outer files first, so that the limits cut off the deepest. One test shows that a folder has tests. */
function chooseForDetection(entries: Entry[]): { listed: Entry[]; firstTest: Entry | undefined } {
  const sorted = entries.filter(({ path }) => isUtf8(bytesOf(path))).sort((a, b) => depthOf(a) - depthOf(b));
  const tests = sorted.filter(({ path }) => PYTHON_TEST_NAME.test(path));
  const oneEach = [...new Map(tests.map((entry) => [posix.dirname(entry.path), entry])).values()];
  const others = sorted.filter(({ path }) => PROJECT_FILE_NAME.test(path));
  return { listed: [...others.slice(0, MAX_PATHS), ...oneEach.slice(0, MAX_PATHS)], firstTest: oneEach[0] };
}

async function readTexts(git: Git, listed: Entry[], others: Entry[]): Promise<Manifests["texts"]> {
  const read = [...others, ...listed.filter(({ path }) => isReadByDetection(path)).slice(0, MAX_READ)];
  const lockfiles = listed.filter(({ path }) => posix.basename(path) === "pnpm-lock.yaml").slice(0, MAX_LOCKFILE_HEADS);
  const readHead = async ({ id }: Entry): Promise<{ text: string }> => {
    const head = await git.head(["cat-file", "blob", id], LOCKFILE_HEAD_BYTES).catch(() => undefined);
    return { text: head?.stdout.toString() ?? "" };
  };
  const files = await Promise.all([readEntries(git, read, MAX_MANIFEST_BYTES), ...lockfiles.map(readHead)]);
  const names = [...read, ...lockfiles].map(nameOf);
  return Object.fromEntries(files.flat().map((file, n) => [names[n], file]));
}

async function survey(git: Git, commit: string): Promise<Manifests> {
  const records = await git.records(["ls-tree", "-r", "--full-tree", "-z", commit]);
  // Only what may matter is parsed: in a large repository the caller would wait longer for that than for git.
  const likely = records.filter((record) => LIKELY.test(record)).map(treeEntry);
  const named = (paths: Set<string>): Entry[] =>
    paths.size === 0 ? [] : records.filter((record) => paths.has(treePath(record))).map(treeEntry);
  const { listed, firstTest = [] } = chooseForDetection(likely);
  const texts = await readTexts(git, listed, [likely.filter(({ path }) => path === PROJECT_FILE), firstTest].flat());
  const projectFile = texts[PROJECT_FILE];
  const words = projectFile && "text" in projectFile ? (projectFile.text.match(/[\w./-]+/g) ?? []) : [];
  const mentioned = named(new Set(words.map((word) => word.replace(/^\.\//, "")))).slice(0, MAX_MENTIONED);
  // A submodule may hold manifests of its own.
  const inputs = [
    ...likely.filter(({ path, mode }) => isManifest(path) || mode === GITLINK_MODE),
    ...named(includedLists(texts)),
  ];
  return {
    commit,
    digest: createHash("sha256")
      .update(JSON.stringify(inputs.map(({ path, id }) => [path, id])))
      .digest("hex"),
    paths: listed.map(nameOf),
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
