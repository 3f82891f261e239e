import { z } from "zod";
import { gitAndWorkspaceApi } from "../../contract/internal/launcher-api.js";
import type { MirrorRef } from "../../contract/internal/mirror-api.js";
import { MAX_SMALL_PACK_BYTES } from "../../helper/repository/thin-pack.js";
import { BoundedMap } from "../../util/bounded-map.js";
import type { LauncherRequest } from "./git-operation-interfaces.js";

/** One may hold a few MiB of manifests. */
const MAX_RESOLVED_HEADS = 8;
const MAX_PACKS = 64;

export const resolvedRepoSchema = gitAndWorkspaceApi.resolve_repo.response.extend({ refs_digest: z.string() });
type Resolved = z.output<typeof resolvedRepoSchema>;

export const smallPackSchema = z.string().max(4 * Math.ceil(MAX_SMALL_PACK_BYTES / 3));

const keyOf = ({ user, id }: MirrorRef, commit = ""): string => `${user}/${id}/${commit}`;

/**
 * What a step that wrote to a mirror found out for the call that usually comes next, which then needs no container: an
 * upload resolves its HEAD, and a delivery packs its commit. Each answer is given once, and only to a call that it fits.
 */
export class MirrorAnswerCache {
  readonly #heads = new BoundedMap<string, Resolved>(MAX_RESOLVED_HEADS);
  readonly #packs = new BoundedMap<string, { without: string[]; pack: Buffer }>(MAX_PACKS);

  putHead(ref: MirrorRef, resolved: Resolved): void {
    this.#heads.set(keyOf(ref), resolved);
  }

  /** Call it before any change to the mirror, since the answer depends on its refs. */
  forgetHead(ref: MirrorRef): void {
    this.#heads.delete(keyOf(ref));
  }

  takeHead({ user, mirror, ref, branch, files, history }: LauncherRequest<"resolve_repo">): Resolved | undefined {
    if (!mirror?.head || ref !== "HEAD" || branch || files?.length || history) return undefined;
    const resolved = this.#heads.get(keyOf({ user, id: mirror.id }));
    if (resolved?.head !== mirror.head.commit) return undefined;
    this.forgetHead({ user, id: mirror.id });
    return { ...resolved, repository: { ...resolved.repository, mirror }, head_branch: mirror.head.branch };
  }

  putPack(ref: MirrorRef, commit: string, without: string[], base64: string): void {
    this.#packs.set(keyOf(ref, commit), { without, pack: Buffer.from(base64, "base64") });
  }

  takePack(ref: MirrorRef, [commit, ...others]: string[], have: string[]): Buffer | undefined {
    const found = this.#packs.get(keyOf(ref, commit));
    if (others.length > 0 || !found?.without.every((id) => have.includes(id))) return undefined;
    this.#packs.delete(keyOf(ref, commit));
    return found.pack;
  }
}
