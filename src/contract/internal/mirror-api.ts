import { z } from "zod";
import { sha256Hex } from "../../util/digest.js";
import { commitIdSchema, userNameSchema } from "../identifiers.js";
import { mirrorContentsSchema, uploadHeaderSchema } from "../public/upload-api.js";

/** An id becomes a folder's name. */
export const mirrorIdSchema = z.string().regex(/^(upload|url)-[0-9a-f]{16,64}$/);
export const transferIdSchema = z.string().regex(/^[0-9a-f]{32}$/);

/** One of a user's mirrors, as one request sees it. */
export const mirrorSchema = z.strictObject({
  id: mirrorIdSchema,
  source: z.enum(["upload", "url"]),
  /** The client's path or the URL, which results show as the repository. It is never opened as a path. */
  name: z.string().max(4096),
  /** Stands for HEAD, since several checkouts share a mirror. Without it, the mirror's own HEAD is used. */
  head: z.strictObject({ commit: commitIdSchema, branch: z.string().max(4096) }).optional(),
  /** The other repositories that the mirror of a URL holds commits of. Their `local_only` marks count too. */
  submodule_urls: z.array(z.string()).optional(),
});
export type Mirror = z.output<typeof mirrorSchema>;

export const uploadMirrorId = (key: string): string => `upload-${key}`;

export const urlMirrorId = (url: string): string => `url-${sha256Hex(url).slice(0, 32)}`;

/** Where a helper sees a mirror. It is also the mirror's `common_dir`, and so its identity, but is not a host path. */
export const mirrorGitDir = (user: string, id: string): string => `/.agentbox/mirrors/${user}/${id}/repository.git`;

/** What results, lists and the log call a repository. */
export function repositoryName({ work_tree, mirror }: { work_tree: string; mirror?: Mirror | undefined }): string {
  return mirror?.name ?? work_tree;
}

const mirrorRef = z.strictObject({ user: userNameSchema, id: mirrorIdSchema });
export type MirrorRef = z.output<typeof mirrorRef>;

/** The launcher's calls for mirrors. A pack crosses as a file in `data_dir`, which the server makes and removes. */
export const mirrorApi = {
  /** Counts as a use of the mirror, so that it stays until the upload that follows. */
  read_mirror: { request: mirrorRef, response: mirrorContentsSchema },
  /** Checks the transfer's pack and adds it to the mirror. Fails as `upload_refused` or `too_large`. */
  receive_pack: {
    request: mirrorRef.extend({ transfer: transferIdSchema, header: uploadHeaderSchema }),
    response: z.object({ mirror_bytes: z.number() }),
  },
  /** Writes a thin pack of `commits` to the transfer's file. */
  send_pack: {
    request: mirrorRef.extend({
      transfer: transferIdSchema,
      commits: z.array(commitIdSchema).min(1),
      have: z.array(commitIdSchema),
    }),
    response: z.object({}),
  },
  list_mirrors: {
    request: z.strictObject({}),
    response: z.object({ mirrors: z.array(mirrorRef.extend({ used_at: z.number(), bytes: z.number() })) }),
  },
  /** Does nothing if the mirror has been used since `unused_since` (epoch ms). */
  remove_mirror: {
    request: mirrorRef.extend({ unused_since: z.number() }),
    response: z.object({ removed: z.boolean() }),
  },
  /** Combines the mirror's packs and loose objects, if there are many. It drops no object. */
  repack_mirror: { request: mirrorRef, response: z.object({}) },
} as const;
