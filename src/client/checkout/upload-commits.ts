import { join } from "node:path";
import type { Warning } from "../../contract/public/results.js";
import type { MirrorContents, UploadHeader } from "../../contract/public/upload-api.js";
import { latin1ToUtf8 } from "../../helper/fs-and-paths.js";
import type { Git } from "../../helper/git/git-runner.js";
import type { GitRef } from "../../helper/git/packed-refs.js";
import { filterExistingCommits, readObjectInfo } from "../../helper/git/plumbing-commands.js";
import { HISTORY_DEPTHS_TO_TRY, readShallowBoundary } from "../../helper/repository/commit-history.js";
import { filterRefsByCommits, listUserRefs } from "../../helper/repository/snapshot-refs.js";
import { sha256OfJson } from "../../util/digest.js";
import { openGitForBranches } from "./local-branches.js";
import type { MirrorConnection } from "./mirror-connection.js";
import { type Checkout, openGitForObjects } from "./open-checkout.js";
import { fetchAbsentObjects, isPartialClone, listAbsentObjects } from "./partial-clone.js";
import { streamPack } from "./stream-pack.js";

/** A checkout and its mirror, for the time of one upload. */
export interface UploadContext {
  connection: MirrorConnection;
  checkout: Checkout;
  repository: string;
  mirror: MirrorContents & { max_upload_bytes: number };
  /** Other folders with objects to send, such as those of the uncommitted changes. */
  extraObjects: string[];
  tmp: string;
}

const HISTORY_CUT: Warning = {
  code: "history_cut",
  message: "This partial clone lacks older versions of files, so the task sees its commit without that history.",
};

export const objectFormatOf = (id: string): UploadHeader["object_format"] => (id.length === 64 ? "sha256" : "sha1");
export const toExcludedRevisions = (ids: string[]): string[] => ids.map((id) => `^${id}`);

function openForUpload({ checkout, extraObjects, tmp }: UploadContext, name: string, id: string, ends: string[]): Git {
  const git = openGitForObjects(checkout, join(tmp, `${name}.git`), id, ends);
  return git.with({ alternates: [...(git.options.alternates ?? []), ...extraObjects] });
}

/** The parents of the commits at which the mirror's history ends, where this checkout has them and the task needs them. */
async function findDeeperHistory(whole: Git, wanted: string[], ends: string[]): Promise<string[]> {
  const lines = await whole.lines(
    ["rev-list", "--no-walk", "--parents", "--stdin"],
    await filterExistingCommits(whole, ends),
  );
  const withParents = lines.map((line) => line.split(" ")).filter((ids) => ids.length > 1);
  if (withParents.length === 0) return [];
  const history = new Set(await whole.lines(["rev-list", "--stdin"], wanted));
  return withParents.flatMap(([id = "", ...parents]) => (history.has(id) ? parents : []));
}

/** Tags and branches have a half of the digest each, since most commits move a branch and leave the tags alone. */
const HALF_DIGEST_CHARS = 32;

/** The tags and branches that a task may see, unless the mirror has the same, and the tag objects that they need. */
async function listChangedRefs(
  { checkout, mirror }: UploadContext,
  git: Git,
  tips: string[],
): Promise<{ header: Pick<UploadHeader, "tags" | "tags_digest" | "branches">; tagObjects: string[] }> {
  const [refs, history] = await Promise.all([
    listUserRefs(openGitForBranches(checkout), tips[0] ?? ""),
    git.lines(["rev-list", `--max-count=${HISTORY_DEPTHS_TO_TRY[0]}`, "--stdin"], tips),
  ]);
  const visible = await filterRefsByCommits(git, refs, new Set(history));
  visible.sort((a, b) => (a.name < b.name ? -1 : 1));
  const isTag = ({ name }: GitRef): boolean => name.startsWith("refs/tags/");
  const [tags, branches] = [visible.filter(isTag), visible.filter((ref) => !isTag(ref))];
  const [ofTags = "", ofBranches = ""] = [tags, branches].map((list) => sha256OfJson(list).slice(0, HALF_DIGEST_CHARS));
  const byName = (list: GitRef[]): Record<string, string> =>
    Object.fromEntries(list.map(({ name, id }) => [latin1ToUtf8(name), id]));
  const hasTags = mirror.tags_digest?.startsWith(ofTags);
  return {
    header: { tags_digest: ofTags + ofBranches, branches: byName(branches), ...(!hasTags && { tags: byName(tags) }) },
    tagObjects: hasTags ? [] : tags.filter(({ peeled }) => peeled).map(({ id }) => id),
  };
}

/**
 * Makes sure that the mirror has these commits, with their history and its tags and branches. It sends only what the
 * mirror lacks, and nothing if it lacks nothing. `bases` leaves out commits that were made only for this upload.
 * The mirror has them once `accepted` resolves.
 */
export async function uploadCommits(
  context: UploadContext,
  wanted: string[],
  bases = wanted,
): Promise<{ warnings: Warning[]; accepted?: Promise<unknown> }> {
  const { connection, checkout, repository, mirror, tmp } = context;
  const [sampleId = ""] = wanted;
  const isPartial = isPartialClone(checkout);
  const whole = openForUpload(context, "whole", sampleId, []);
  const [have, deeper] = await Promise.all([
    filterExistingCommits(whole, mirror.commits),
    isPartial ? [] : findDeeperHistory(whole, wanted, mirror.shallow),
  ]);
  const revisions = [...wanted, ...deeper, ...toExcludedRevisions(have)];
  // What lies behind the end of the mirror's history is not in the mirror, though a commit that it has leads there.
  let git = openForUpload(context, "upload", sampleId, mirror.shallow);
  const lacksHistory = isPartial && (await listAbsentObjects(git, revisions)).length > 0;
  const cut = lacksHistory ? bases.filter((id) => !have.includes(id)) : [];
  if (lacksHistory) {
    git = openForUpload(context, "cut", sampleId, [...mirror.shallow, ...cut]);
    await fetchAbsentObjects(checkout, git, revisions, tmp);
  }
  const [sent, refs] = await Promise.all([
    git.lines(["rev-list", "--stdin"], revisions),
    listChangedRefs(context, git, [...wanted, ...deeper, ...have]),
  ]);
  if (sent.length === 0 && refs.header.tags_digest === mirror.tags_digest) return { warnings: [] };
  const ends = new Set([...readShallowBoundary(checkout.common_dir), ...cut]);
  const shallow = sent.filter((id) => ends.has(id));
  const header = { repository, object_format: objectFormatOf(sampleId), commits: wanted, shallow, ...refs.header };
  const hasObjects = sent.length + refs.tagObjects.length > 0;
  // A shallow clone may share no commit with the mirror, and still most of its folders.
  const trees = shallow.length > 0 ? await readObjectInfo(git, mirror.trees ?? []) : [];
  const packed = [...revisions, ...refs.tagObjects, ...toExcludedRevisions(trees.map(({ id }) => id))];
  const pack = hasObjects ? streamPack(git, packed, mirror.max_upload_bytes) : undefined;
  return { warnings: lacksHistory ? [HISTORY_CUT] : [], ...(await connection.upload(header, pack)) };
}
