import { z } from "zod";
import { commitIdSchema, runIdSchema, userNameSchema } from "./names.js";
import { dependencyFolderSchema } from "./project-file.js";
import { checkCommandSchema } from "./requests.js";

const done = z.object({});
const digest = z.string().regex(/^[0-9a-f]{64}$/);
const runRef = z.strictObject({ run: runIdSchema });

/** What a commit says about its dependencies. */
export const manifestsSchema = z.object({
  commit: commitIdSchema,
  /** Of the path and content of every manifest and lockfile, at any depth. */
  digest,
  /** Those of them that are in the top folder. */
  top: z.array(z.string()),
  /** The few that detection reads, and `.agentbox.yaml`. */
  texts: z.record(z.string(), z.union([z.object({ text: z.string() }), z.object({ problem: z.string() })])),
  /** The blob ids of the files that `.agentbox.yaml` mentions, such as a set-up script. */
  mentioned: z.record(z.string(), z.string()),
});
export type Manifests = z.output<typeof manifestsSchema>;

/** All that decides what a set-up installs. With the user, it is the key of the cache. */
const recipeSchema = z.strictObject({
  /** The repository's common dir. Only hashed. */
  repository: z.string().max(4096),
  image: z.string().max(200).optional(),
  command: checkCommandSchema,
  /** Kept beside every `node_modules` and `.venv`. */
  folders: z.array(dependencyFolderSchema).max(32),
  inputs: digest,
});
export type Recipe = z.output<typeof recipeSchema>;

/** A set-up has a run id of its own, and this conversation for its commit and workspace. */
export function setupHandle(run: string): string {
  return `setup-${run}`;
}

/** The calls for cached dependencies. A set-up's sandbox is waited for and removed like any other. */
export const environmentApi = {
  /** Reserves the recipe's environment for a run, so that it is not evicted. `folders` is absent until it is built. */
  hold_environment: {
    request: runRef.extend({ user: userNameSchema, recipe: recipeSchema }),
    response: z.object({ key: digest, folders: z.array(dependencyFolderSchema).optional() }),
  },
  /** Runs the held recipe's command on the run's prepared workspace, with the proxy on the run's socket. */
  start_setup: { request: runRef, response: done },
  /** Removes the set-up's sandbox, and caches the dependency folders that it left. */
  store_environment: { request: runRef, response: done },
  /** Removes the run's sandbox, what it wrote over the environment, and a set-up's own files. */
  release_environment: { request: runRef, response: done },
  /** The runs that hold an environment. */
  list_environment_holders: { request: z.strictObject({}), response: z.object({ runs: z.array(runIdSchema) }) },
} as const;
