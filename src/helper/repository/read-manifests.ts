import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { CommitManifests } from "../../contract/internal/environment-api.js";
import { PROJECT_FILE_LOOKALIKE, PROJECT_FILE_NAMES } from "../../contract/public/project-file-names.js";
import {
  DETECTION_FILE_PATTERN,
  isManifest,
  isReadByDetection,
  PYTHON_TEST_FILE_PATTERN,
} from "../../ecosystems/manifest-names.js";
import { latin1ToBuffer } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import {
  GITLINK_MODE,
  type GitEntry,
  parseTreeRecord,
  parseTreeRecordPath,
  utf8Path,
} from "../git/plumbing-commands.js";
import { readTextBlobs } from "./read-text-files.js";

const MAX_LOOKALIKES = 4;
const MAX_MENTIONED = 200;
const MAX_PATHS = 2000;
const MAX_READ = 400;
export const MAX_MANIFEST_BYTES = 512 * 1024;
/** A pnpm lockfile begins with its version, and may be very long. */
const LOCKFILE_HEAD_BYTES = 32;
const MAX_LOCKFILE_HEADS = 4;

/** Matches the `ls-tree` records of submodules and of every file that detection may need. */
const RELEVANT_RECORD = new RegExp(
  `^${GITLINK_MODE}|${DETECTION_FILE_PATTERN.source}|${PYTHON_TEST_FILE_PATTERN.source}`,
);

const pathDepth = ({ path }: GitEntry): number => path.split("/").length;

/** The files that requirements files include with `-r` or `-c`. */
function includedRequirementsFiles(texts: CommitManifests["texts"]): Set<string> {
  const paths = Object.entries(texts).flatMap(([path, file]) => {
    const text = path.endsWith(".txt") && "text" in file ? file.text : "";
    const lines = text.matchAll(/^[ \t]*(?:-[rc]|--(?:requirement|constraint))[ \t=]*(\S+)/gm);
    return [...lines].map(([, name = ""]) => posix.join(posix.dirname(path), name));
  });
  return new Set(paths);
}

/** Outer files come first, so that the limits drop the deepest. One test file per folder is enough for detection. */
function chooseForDetection(entries: GitEntry[]): { listed: GitEntry[]; firstTest: GitEntry | undefined } {
  const sorted = entries.filter(({ path }) => isUtf8(latin1ToBuffer(path))).sort((a, b) => pathDepth(a) - pathDepth(b));
  const tests = sorted.filter(({ path }) => PYTHON_TEST_FILE_PATTERN.test(path));
  const oneEach = [...new Map(tests.map((entry) => [posix.dirname(entry.path), entry])).values()];
  const others = sorted.filter(({ path }) => DETECTION_FILE_PATTERN.test(path));
  return { listed: [...others.slice(0, MAX_PATHS), ...oneEach.slice(0, MAX_PATHS)], firstTest: oneEach[0] };
}

async function readTexts(git: Git, listed: GitEntry[], others: GitEntry[]): Promise<CommitManifests["texts"]> {
  const read = [...others, ...listed.filter(({ path }) => isReadByDetection(path)).slice(0, MAX_READ)];
  const lockfiles = listed.filter(({ path }) => posix.basename(path) === "pnpm-lock.yaml").slice(0, MAX_LOCKFILE_HEADS);
  const readHead = async ({ id }: GitEntry): Promise<{ text: string }> => {
    const head = await git.readAtMost(["cat-file", "blob", id], LOCKFILE_HEAD_BYTES).catch(() => undefined);
    return { text: head?.stdout.toString() ?? "" };
  };
  const files = await Promise.all([readTextBlobs(git, read, MAX_MANIFEST_BYTES), ...lockfiles.map(readHead)]);
  const names = [...read, ...lockfiles].map(utf8Path);
  return Object.fromEntries(files.flat().map((file, n) => [names[n], file]));
}

/** The project file under each of its names, then a few files that may have been meant as it. */
function projectFilesIn(records: string[]): GitEntry[] {
  const entries = records.filter((record) => PROJECT_FILE_LOOKALIKE.test(record)).map(parseTreeRecord);
  const isProjectFile = ({ path }: GitEntry): boolean => PROJECT_FILE_NAMES.includes(path);
  const lookalikes = entries.filter((entry) => !isProjectFile(entry)).sort((a, b) => pathDepth(a) - pathDepth(b));
  return [...entries.filter(isProjectFile), ...lookalikes.slice(0, MAX_LOOKALIKES)];
}

async function readCommitManifests(git: Git, commit: string): Promise<CommitManifests> {
  const records = await git.records(["ls-tree", "-r", "--full-tree", "-z", commit]);
  // In a large repository, parsing every record would take longer than git does.
  const relevant = records.filter((record) => RELEVANT_RECORD.test(record)).map(parseTreeRecord);
  const named = (paths: Set<string>): GitEntry[] =>
    paths.size === 0 ? [] : records.filter((record) => paths.has(parseTreeRecordPath(record))).map(parseTreeRecord);
  const { listed, firstTest = [] } = chooseForDetection(relevant);
  const texts = await readTexts(git, listed, [projectFilesIn(records), firstTest].flat());
  const projectFile = PROJECT_FILE_NAMES.map((name) => texts[name]).find(Boolean);
  const words = projectFile && "text" in projectFile ? (projectFile.text.match(/[\w./-]+/g) ?? []) : [];
  const mentioned = named(new Set(words.map((word) => word.replace(/^\.\//, "")))).slice(0, MAX_MENTIONED);
  // A submodule may hold manifests of its own.
  const inputs = [
    ...relevant.filter(({ path, mode }) => isManifest(path) || mode === GITLINK_MODE),
    ...named(includedRequirementsFiles(texts)),
  ];
  return {
    commit,
    digest: createHash("sha256")
      .update(JSON.stringify(inputs.map(({ path, id }) => [path, id])))
      .digest("hex"),
    paths: listed.map(utf8Path),
    texts,
    mentioned: Object.fromEntries(mentioned.map(({ path, id }) => [path, id])),
  };
}

/** The manifests of the user's HEAD and of the pinned commit. */
export async function readManifests(
  git: Git,
  head: string,
  commit: string,
): Promise<{ head: CommitManifests; pinned: CommitManifests }> {
  const [pinned, other] = await Promise.all([
    readCommitManifests(git, commit),
    head !== commit && readCommitManifests(git, head),
  ]);
  return { head: other || pinned, pinned };
}
