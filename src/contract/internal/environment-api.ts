import { z } from "zod";
import { commitIdSchema, runIdSchema, TOOLCHAIN_NAMES, userNameSchema } from "../identifiers.js";
import { dependencyFolderSchema } from "../public/project-file.js";
import { checkCommandSchema } from "../public/requests.js";

const done = z.object({});
const digest = z.string().regex(/^[0-9a-f]{64}$/);
const runRef = z.strictObject({ run: runIdSchema });

/** A file of a commit, or the rest of a sentence that says why it cannot be read. */
export const fileTextOrProblemSchema = z.union([z.object({ text: z.string() }), z.object({ problem: z.string() })]);

/** What a commit says about its dependencies. */
export const commitManifestsSchema = z.object({
  commit: commitIdSchema,
  /** A digest of the path and content of every manifest and lockfile, at any depth. */
  digest,
  /** The manifests, version files and the like, and one Python test for each folder that has any. Outer ones first. */
  paths: z.array(z.string()),
  /** Those of them that detection reads, and `.agentbox.yaml`. */
  texts: z.record(z.string(), fileTextOrProblemSchema),
  /** The blob ids of the files that `.agentbox.yaml` mentions, such as a set-up script. */
  mentioned: z.record(z.string(), z.string()),
});
export type CommitManifests = z.output<typeof commitManifestsSchema>;

/** A toolchain to install: the first of `versions` that is available. Each is a conda version spec, such as `22.*`. */
const toolchainSchema = z.strictObject({
  tool: z.enum(TOOLCHAIN_NAMES),
  versions: z.array(z.string().regex(/^[\d.*<>=!~,]{1,80}$/)).max(4),
});
export type Toolchain = z.output<typeof toolchainSchema>;

const setupStepSchema = z.strictObject({
  /** For messages, in agentbox's own words. */
  name: z.string().regex(/^\P{Cc}{1,200}$/u),
  /** Where it runs, relative to the repository's top folder. */
  folder: z.string().max(400),
  command: checkCommandSchema,
  /** If the step fails, a `required` one fails the task, an `optional` one gives a warning, and `cache` only costs time. */
  need: z.enum(["required", "optional", "cache"]),
});
export type SetupStep = z.output<typeof setupStepSchema>;

/** All that decides what a set-up installs. With the user, it is the key of the cache. */
const recipeSchema = z.strictObject({
  /** The repository's common dir. It is only hashed. */
  repository: z.string().max(4096),
  image: z.string().max(200).optional(),
  toolchains: z.array(toolchainSchema).max(TOOLCHAIN_NAMES.length),
  steps: z.array(setupStepSchema).max(100),
  /** Folders that belong entirely to the environment, including whatever a run adds to them. */
  folders: z.array(dependencyFolderSchema).max(64),
  inputs: digest,
});
export type EnvironmentRecipe = z.output<typeof recipeSchema>;

/** What a set-up's output said, kept with its environment for the tasks that come later. */
const setupReportSchema = z.strictObject({
  /** The version of a toolchain. */
  version: z.string().max(40).optional(),
  /** By position in the recipe. `output` is untrusted. */
  failures: z.array(z.strictObject({ step: z.int(), output: z.string() })),
  refused_hosts: z.array(z.string()),
  /** The gateway's sentences about logins that are missing or were refused. */
  registry_problems: z.array(z.string()),
});
export type SetupReport = z.output<typeof setupReportSchema>;

/** What the set-up proxy could not let through. */
export type SetupProxyProblems = Pick<SetupReport, "refused_hosts" | "registry_problems">;

const availabilitySchema = z.union([
  /** What must be built next: this toolchain, or else the project's own environment. */
  z.object({ missing: digest, tool: z.enum(TOOLCHAIN_NAMES).optional() }),
  z.object({
    /** In the recipe's order. */
    toolchains: z.array(setupReportSchema),
    project: z.object({ id: runIdSchema, report: setupReportSchema, compiled: z.boolean().optional() }).optional(),
  }),
]);
export type EnvironmentAvailability = z.output<typeof availabilitySchema>;
export type ReadyEnvironment = Exclude<EnvironmentAvailability, { missing: string }>;

/** A set-up has a run id of its own. This is the handle of the conversation that has its commit and workspace. */
export function setupConversationHandle(run: string): string {
  return `setup-${run}`;
}

/** The calls for cached environments. A set-up's sandbox is waited for and removed like any other. */
export const environmentApi = {
  /** Reserves for a run what is built of the recipe's environment, so that it is not evicted. */
  hold_environment: {
    request: runRef.extend({
      user: userNameSchema,
      recipe: recipeSchema,
      /** The commit that set-up would run on. */
      commit: commitIdSchema,
      /** Epoch milliseconds. What was built earlier and has failures is built again. */
      retry_before: z.number(),
    }),
    response: availabilitySchema,
  },
  /** Builds what `hold_environment` found missing, with the proxy on the run's socket. A project needs its workspace. */
  start_setup: { request: runRef, response: done },
  /** Removes the set-up's sandbox, and caches all that it left. */
  store_environment: { request: runRef.extend({ report: setupReportSchema }), response: done },
  /** Removes the run's sandbox, what it wrote over the environment, and a set-up's own files. */
  release_environment: { request: runRef, response: done },
  /** The runs that have reserved an environment. */
  list_environment_holders: { request: z.strictObject({}), response: z.object({ runs: z.array(runIdSchema) }) },
} as const;
