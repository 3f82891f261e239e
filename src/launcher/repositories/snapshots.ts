import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { User } from "../../config/lookup.js";
import { workspaceApi } from "../../contract/internal/launcher-api.js";
import { commitIdSchema } from "../../contract/names.js";
import type { RequestOf, ResponseOf } from "../../contract/public/operation.js";
import type { PackedRefs } from "../../helper/git/packed-refs.js";
import { ensureDir } from "../../util/files.js";
import type { StepRunner } from "../executors/docker/helpers/step-runner.js";
import { exposeRoots } from "./allowed-roots.js";
import { type ConversationFolder, type CopiedCommit, hasAllFiles, storeTarget } from "./object-store.js";
import { linkPacks } from "./pack-files.js";
import type { RefDigests } from "./ref-digests.js";
import { type FoundPacks, type RepositoryCache, repositoryCacheKey } from "./repository-cache.js";

const CACHED_OBJECTS = "/.agentbox/objects/cached";

type Api = typeof workspaceApi;

const copiedSchema = workspaceApi.snapshot.response.extend({
  shallow: z.array(commitIdSchema),
  lfs: z.record(commitIdSchema, commitIdSchema),
  refs: z.object({ packed: z.string(), abbrev: z.int().min(4).max(64).optional() }),
  refsDigest: z.string(),
  usedCache: z.boolean(),
});

/** Brings the user's commits into a conversation's store. Calls for one conversation must come one at a time. */
export class Snapshots {
  readonly #steps: StepRunner;
  readonly #cache: RepositoryCache;
  readonly #digests: RefDigests;

  constructor(steps: StepRunner, cache: RepositoryCache, digests: RefDigests) {
    this.#steps = steps;
    this.#cache = cache;
    this.#digests = digests;
  }

  async snapshot(
    user: User,
    folder: ConversationFolder,
    request: RequestOf<Api["snapshot"]>,
  ): Promise<ResponseOf<Api["snapshot"]>> {
    const { repository, commit, head } = request;
    const known = folder.findCommit(commit);
    if (known) return { warnings: known.warnings };
    // Only a conversation's first copy has to do with the cache: later, its store holds what is its own.
    const isFirst = folder.store().bases.length === 0;
    const key = head && isFirst ? repositoryCacheKey(user.name, repository.common_dir, head.branch) : undefined;
    const shadow = key === undefined ? undefined : this.#cache.shadow(key);
    let copy: CopiedCommit;
    let refs: PackedRefs;
    let home: string | undefined = shadow?.commit;
    const digest = this.#digests.latest(user.name, repository.common_dir);
    if (shadow?.commit === commit && hasAllFiles(shadow) && shadow.refsDigest === digest) {
      linkPacks(shadow.packs, folder.copiedPacks());
      copy = { warnings: shadow.warnings, shallow: shadow.shallow, lfs: shadow.lfs };
      refs = shadow.refs;
    } else {
      const { usedCache, refs: found, refsDigest, ...copied } = await this.#copy(user, folder, request, shadow);
      copy = copied;
      refs = found;
      if (!usedCache) home = undefined;
      if (key && commit === head?.commit) {
        this.#cache.putPacks(key, { ...copy, commit, refsDigest }, folder.copiedPacks(), refs);
        home = commit;
      }
    }
    const complete = hasAllFiles(home === commit ? copy : (shadow ?? copy));
    if (key) folder.recordHome({ key, commit: home, complete });
    folder.recordRefs(commit, refs);
    folder.recordCommit("copied", commit, copy);
    return { warnings: copy.warnings };
  }

  async capture(
    user: User,
    folder: ConversationFolder,
    { handle, repository, parent }: RequestOf<Api["capture_uncommitted"]>,
    maxFileBytes: number,
  ): Promise<ResponseOf<Api["capture_uncommitted"]>> {
    const { roots, mounts } = await exposeRoots(user, repository.work_tree);
    const { commit, manifests, warnings } = await this.#steps.run("capture", {
      subject: `${user.name}-${handle}`,
      as: user,
      mounts: [...mounts, folder.storeMount("copied", true)],
      request: { roots, repository, parent, into: storeTarget("copied"), maxFileBytes },
      result: workspaceApi.capture_uncommitted.response,
    });
    // Recorded as a result is, since the repository does not have it.
    if (commit !== parent)
      folder.recordCommit("collected", commit, { warnings: folder.findCommit(parent)?.warnings ?? [], base: parent });
    return { commit, manifests, warnings };
  }

  async #copy(
    user: User,
    folder: ConversationFolder,
    { handle, repository, commit }: RequestOf<Api["snapshot"]>,
    shadow: FoundPacks | undefined,
  ): Promise<z.output<typeof copiedSchema>> {
    // The helper gets links of its own, so that the shadow may be replaced or evicted meanwhile.
    const offered = join(folder.dir, "objects", "cached");
    rmSync(offered, { recursive: true, force: true });
    const packs = shadow && ensureDir(join(ensureDir(offered, 0o755), "pack"), 0o755);
    if (shadow && packs) linkPacks(shadow.packs, packs);
    const { roots, mounts } = await exposeRoots(user, repository.common_dir);
    const cached = shadow && {
      commit: shadow.commit,
      shallow: shadow.shallow,
      lfs: shadow.lfs,
      objects: CACHED_OBJECTS,
    };
    const copied = await this.#steps.run("snapshot", {
      subject: `${user.name}-${handle}`,
      as: user,
      mounts: [
        ...mounts,
        folder.storeMount("copied", true),
        ...(shadow ? [{ source: offered, target: CACHED_OBJECTS }] : []),
      ],
      request: { roots, repository, commit, into: storeTarget("copied"), cached },
      result: copiedSchema,
    });
    if (packs && copied.usedCache) linkPacks(packs, folder.copiedPacks());
    rmSync(offered, { recursive: true, force: true });
    return copied;
  }
}
