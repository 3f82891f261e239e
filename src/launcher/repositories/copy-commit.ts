import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { AgentboxError } from "../../contract/errors.js";
import { commitIdSchema } from "../../contract/identifiers.js";
import { gitAndWorkspaceApi } from "../../contract/internal/launcher-api.js";
import type { PackedRefs } from "../../helper/git/packed-refs.js";
import { type DiskSettings, hasFreeSpace } from "../../service/free-space.js";
import { ensureDir } from "../../util/files.js";
import type { GitStepRunner, LauncherRequest, LauncherResponse, RepositoryAccess } from "./git-operation-interfaces.js";
import {
  type ConversationObjectStore,
  type CopiedCommitInfo,
  hasAllLfsAndSubmodules,
  objectStoreMountPath,
} from "./object-store.js";
import { linkPacks, type PackCacheHit, type RepositoryCache, repositoryCacheKey } from "./pack-and-workspace-cache.js";

const CACHED_OBJECTS = "/.agentbox/objects/cached";
const TOO_LARGE =
  "A copy of the repository would take the disk that holds data_dir below limits.free_space; free some space, or lower the limit.";

const copiedSchema = gitAndWorkspaceApi.snapshot.response.extend({
  shallow: z.array(commitIdSchema),
  lfs: z.record(commitIdSchema, commitIdSchema),
  refs: z.object({ packed: z.string(), abbrev: z.int().min(4).max(64).optional() }),
  refsDigest: z.string(),
  usedCache: z.boolean(),
});

/**
 * Copies a user's commit into a conversation's object store, from the pack cache where it can. `digest` is that of the
 * repository's refs now. Calls for one conversation must come one at a time.
 */
export async function copyCommit(
  {
    steps,
    cache,
    digest,
    disk,
  }: { steps: GitStepRunner; cache: RepositoryCache; digest: string | undefined; disk: DiskSettings },
  share: () => Promise<RepositoryAccess>,
  objects: ConversationObjectStore,
  request: LauncherRequest<"snapshot">,
): LauncherResponse<"snapshot"> {
  const { user, repository, commit, head } = request;
  const known = objects.findCommit(commit);
  if (known) return { warnings: known.warnings };
  // Only the first copy uses the cache. Later, the object store has commits that are private to the conversation.
  const isFirst = objects.describe().bases.length === 0;
  const key = head && isFirst ? repositoryCacheKey(user, repository.common_dir, head.branch) : undefined;
  const cached = key === undefined ? undefined : cache.findPacks(key);
  let copy: CopiedCommitInfo;
  let refs: PackedRefs;
  let resetTo: string | undefined = cached?.commit;
  if (cached?.commit === commit && hasAllLfsAndSubmodules(cached) && cached.refsDigest === digest) {
    linkPacks(cached.packDir, objects.copiedPackDir());
    copy = { warnings: cached.warnings, shallow: cached.shallow, lfs: cached.lfs };
    refs = cached.refs;
  } else {
    const hadSpace = hasFreeSpace(disk);
    const { usedCache, refs: found, refsDigest, ...copied } = await runCopyStep(steps, share, objects, request, cached);
    // The copy would stay as long as its task's records do, and keep all work from starting.
    if (isFirst && hadSpace && !hasFreeSpace(disk)) {
      await steps.removeFolders(`${user}-${request.handle}`, [objects.copiedPackDir()]);
      throw new AgentboxError("disk_full", TOO_LARGE);
    }
    copy = copied;
    refs = found;
    if (!usedCache) resetTo = undefined;
    if (key && commit === head?.commit) {
      cache.putPacks(key, { ...copy, commit, refsDigest }, objects.copiedPackDir(), refs);
      resetTo = commit;
    }
  }
  const complete = hasAllLfsAndSubmodules(resetTo === commit ? copy : (cached ?? copy));
  if (key) objects.recordResetTarget({ key, commit: resetTo, complete });
  objects.recordRefs(commit, refs);
  objects.recordCommit("copied", commit, copy);
  return { warnings: copy.warnings };
}

async function runCopyStep(
  steps: GitStepRunner,
  share: () => Promise<RepositoryAccess>,
  objects: ConversationObjectStore,
  { user, handle, repository, commit }: LauncherRequest<"snapshot">,
  hit: PackCacheHit | undefined,
): Promise<z.output<typeof copiedSchema>> {
  // The step gets hard links of its own, so that the cache entry may be replaced or evicted meanwhile.
  const linksDir = join(objects.dir, "objects", "cached");
  rmSync(linksDir, { recursive: true, force: true });
  const packDir = hit && ensureDir(join(ensureDir(linksDir, 0o755), "pack"), 0o755);
  if (hit && packDir) linkPacks(hit.packDir, packDir);
  const { as, roots, folders } = await share();
  const cached = hit && { commit: hit.commit, shallow: hit.shallow, lfs: hit.lfs, objects: CACHED_OBJECTS };
  const copied = await steps.run("snapshot", {
    subject: `${user}-${handle}`,
    as,
    folders: [
      ...folders,
      objects.share("copied", true),
      ...(hit ? [{ source: linksDir, target: CACHED_OBJECTS }] : []),
    ],
    request: { roots, repository, commit, into: objectStoreMountPath("copied"), cached },
    result: copiedSchema,
  });
  if (packDir && copied.usedCache) linkPacks(packDir, objects.copiedPackDir());
  rmSync(linksDir, { recursive: true, force: true });
  return copied;
}
