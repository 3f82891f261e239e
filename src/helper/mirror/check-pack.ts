import { createReadStream, statSync } from "node:fs";
import { formatBytes, MIB } from "../../util/units.js";
import type { Git } from "../git/git-runner.js";
import { GITLINK_MODE, readObjectInfo } from "../git/plumbing-commands.js";
import { StepError } from "../step-error.js";

/** Faults that old versions of git and other tools have left in real histories, and that do no harm. */
export const IGNORED_FSCK_ERRORS = [
  "badDate",
  "badDateOverflow",
  "badEmail",
  "badFilemode",
  "badName",
  "badTagName",
  "badTimezone",
  "missingEmail",
  "missingNameBeforeEmail",
  "missingSpaceBeforeDate",
  "missingSpaceBeforeEmail",
  "missingTaggerEntry",
  "multipleAuthors",
  "nulInCommit",
  "nullSha1",
  "treeNotSorted",
  "zeroPaddedDate",
  "zeroPaddedFilemode",
];

/** A real history unpacks to as much as 25 times its pack. */
const MAX_GROWTH = 50;
/** Git's own tables need this much, however low the limit for one object is. */
const MIN_ALLOCATION_LIMIT = 64 * MIB;
/** About a million files. */
const MAX_LISTING_BYTES = 192 * MIB;

const refused = (sentence: string, stderr: string): StepError =>
  new StepError("upload_refused", sentence, { cause: new Error(stderr) });

function objectTooLarge(uploadBytes: number): StepError {
  const sentence = `An object of the upload unpacks to more than limits.upload (${formatBytes(uploadBytes)}); remove it from the history, or use a shallow clone.`;
  return new StepError("too_large", sentence);
}

/** Git has no code for these, only its text. Nothing but an id and a name of git's own is quoted. */
function explainFailure(stderr: string, uploadBytes: number): StepError {
  if (/attempting to allocate \d+ over limit/.test(stderr)) return objectTooLarge(uploadBytes);
  const [, id, fault] = /^error: object ([0-9a-f]{40,64}): ([a-zA-Z0-9]{1,40}):/m.exec(stderr) ?? [];
  if (fault) return refused(`The upload's object ${id} is malformed or unsafe (${fault}); git fsck shows it.`, stderr);
  if (/did not receive expected object|unresolved delta/.test(stderr)) {
    return refused("The upload needs objects that are neither in it nor in your mirror; send them too.", stderr);
  }
  if (/early EOF|premature end/.test(stderr)) return refused("The upload was cut short; send it again.", stderr);
  return refused("The upload is corrupt; check the repository with git fsck, and send it again.", stderr);
}

/**
 * Indexes a pack into `git`'s own object folder. `--strict` also makes sure that all which its objects refer to is
 * there. So every object of a mirror is complete, and the old ones need no walk.
 */
export async function indexPack(git: Git, file: string, uploadBytes: number): Promise<void> {
  // A small pack that takes long is one that inflates hugely.
  const timeoutMs = Math.min(120_000 + Math.round(statSync(file).size / 100), 14 * 60_000);
  const env = { GIT_ALLOC_LIMIT: String(Math.max(uploadBytes + 1, MIN_ALLOCATION_LIMIT)) };
  const indexer = git.with({ timeoutMs, env, config: { "core.bigFileThreshold": "16m" } });
  const strict = `--strict=${IGNORED_FSCK_ERRORS.map((fault) => `${fault}=ignore`).join(",")}`;
  const startedAt = Date.now();
  const { ok, stderr } = await indexer.tryRun(["index-pack", "--stdin", "--fix-thin", strict], createReadStream(file));
  if (ok) return;
  if (Date.now() - startedAt < timeoutMs) throw explainFailure(stderr, uploadBytes);
  throw new StepError("too_large", "The upload takes too long to unpack; use a shallow clone.");
}

/** Gives the number of objects in `git`'s own folder, and refuses those that are too large once unpacked. */
export async function checkUnpackedSize(git: Git, uploadBytes: number): Promise<number> {
  const args = ["cat-file", "--batch-all-objects", "--unordered", "--buffer", "--batch-check=%(objectsize)"];
  let [count, total, rest] = [0, 0, ""];
  for await (const text of git.with({ alternates: [] }).stream(args)) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    count += lines.length;
    for (const size of lines.map(Number)) {
      if (size > uploadBytes) throw objectTooLarge(uploadBytes);
      total += size;
    }
  }
  if (total <= MAX_GROWTH * uploadBytes) return count;
  const sentence = `The upload unpacks to more than ${MAX_GROWTH} times limits.upload (${formatBytes(uploadBytes)}); use a shallow clone.`;
  throw new StepError("too_large", sentence);
}

/** A few trees that name each other can stand for billions of files. Only what differs from `known` is read. */
export async function checkCheckoutSize(
  git: Git,
  commit: string,
  known: string | undefined,
  mirrorBytes: number,
): Promise<void> {
  const before = known ?? (await git.text(["hash-object", "-t", "tree", "--stdin"], ""));
  const args = ["diff-tree", "-r", "-t", "-z", "--no-renames", "--diff-filter=d", before, commit];
  const { stdout, truncated } = await git.readAtMost(args, MAX_LISTING_BYTES);
  if (truncated) throw new StepError("too_large", `The commit ${commit} has too many files to check out.`);
  const files = stdout
    .toString("latin1")
    .split("\0")
    .filter((record, n) => n % 2 === 0 && record)
    .map((record) => record.split(" "))
    .flatMap(([, mode, , id = ""]) => (mode === GITLINK_MODE ? [] : [id]));
  const bytes = (await readObjectInfo(git, files)).reduce((sum, { size }) => sum + size, 0);
  if (bytes <= mirrorBytes) return;
  const sentence = `The files of commit ${commit} add up to more than limits.mirror (${formatBytes(mirrorBytes)}).`;
  throw new StepError("too_large", sentence);
}
