import { z } from "zod";
import { agentBranchSchema, commitIdSchema, revisionSchema, runIdSchema, userNameSchema } from "../identifiers.js";
import { MAX_SUBMODULES } from "./helper-constants.js";
import { mirrorIdSchema } from "./mirror-api.js";

/** For one fetch or push. It is shorter than a helper's own limit, so that the gateway gets to name the cause. */
export const GIT_PROXY_LIFETIME_MS = 14 * 60_000;

const gitProxyIdSchema = runIdSchema;

const gitProxyProblemSchema = z.object({
  code: z.enum(["repository_refused", "remote_unavailable", "too_large", "forbidden", "invalid_config"]),
  /** A whole sentence in the gateway's words, with no text from the forge. */
  error: z.string(),
});
export type GitProxyProblem = z.output<typeof gitProxyProblemSchema>;

/** The gateway's calls for git remotes. */
export const gitProxyApi = {
  /** Serves git's smart HTTP for one repository on a socket of its own, and adds the login. */
  open_git_proxy: {
    request: z.strictObject({ user: userNameSchema, url: z.string(), mode: z.enum(["fetch", "push"]) }),
    response: z.object({ proxy: gitProxyIdSchema }),
  },
  /** Removes the socket, and says what went wrong first. A proxy does not outlive a restart of the gateway. */
  close_git_proxy: {
    request: z.strictObject({ proxy: gitProxyIdSchema }),
    response: z.object({ problem: gitProxyProblemSchema.optional() }),
  },
} as const;

const mirrorRef = z.strictObject({ user: userNameSchema, id: mirrorIdSchema });
const viaProxy = mirrorRef.extend({ proxy: gitProxyIdSchema });

const submoduleSchema = z.object({
  commit: commitIdSchema,
  /** As `.gitmodules` gives it, so it is untrusted and may be relative. */
  url: z.string().max(1000).optional(),
  /** The index of the submodule that it is in, which comes before it. */
  parent: z.int().nonnegative().optional(),
  /** Whether the mirror has the commit. */
  present: z.boolean(),
});
export type Submodule = z.output<typeof submoduleSchema>;

/** The launcher's calls for the mirror of a URL. A step reaches the remote only through the gateway's `proxy`. */
export const remoteMirrorApi = {
  /** Takes over the remote's branches and tags. Of agents' branches only `merge_into` moves, and loses no unpushed commit. */
  fetch_remote: {
    /** If `merge_into` has unpushed commits and the remote's branch has others, the two are merged. */
    request: viaProxy.extend({ merge_into: agentBranchSchema.optional() }),
    response: z.object({
      default_branch: z.string().max(1000).optional(),
      /** Whether any branch or tag has a `.gitmodules`. */
      has_submodules: z.boolean(),
      /** The other repositories whose commits the mirror holds. */
      submodule_urls: z.array(z.string()),
      /** Whether `merge_into` could not be merged, and so lacks commits of the remote's branch. */
      diverged: z.boolean(),
    }),
  },
  /** Adds commits with their history, from the mirror's own remote or from the repository at `submodule_url`. */
  fetch_commits: {
    request: viaProxy.extend({
      commits: z.array(commitIdSchema).min(1).max(MAX_SUBMODULES),
      submodule_url: z.string().optional(),
    }),
    response: z.object({}),
  },
  /** The commit that `ref` names, also if only the remote has that agent's branch, and the submodules in it. */
  find_submodules: {
    request: mirrorRef.extend({ ref: revisionSchema }),
    response: z.object({ commit: commitIdSchema.optional(), submodules: z.array(submoduleSchema).max(MAX_SUBMODULES) }),
  },
  /** Pushes `commit`, or else the branch's tip. It is `blocked` by other commits on that branch, unless that is at `replaces`. */
  push_remote: {
    request: viaProxy.extend({
      branch: agentBranchSchema,
      commit: commitIdSchema.optional(),
      replaces: commitIdSchema.optional(),
    }),
    response: z.object({ status: z.enum(["pushed", "present", "blocked"]), commit: commitIdSchema }),
  },
} as const;
