import { maySeeLocalOnlyCode } from "../../config/models.js";
import { parseProjectFile } from "../../config/project-file.js";
import { findLocalOnlyPrefix } from "../../config/remotes.js";
import type { Config } from "../../config/schema.js";
import { findModel, hasLocalOnlyUploads } from "../../config/user-and-model-lookup.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { CommitManifests } from "../../contract/internal/environment-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import { PROJECT_FILE_NAME, PROJECT_FILE_NAMES } from "../../contract/public/project-file-names.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Conversation, Job } from "../store/records.js";

type CodePlaces = Pick<Conversation, "repository" | "borrowsFrom" | "formerPaths">;
type CodeOrigin = CodePlaces & Pick<Conversation, "user" | "localOnly">;

/** Every place that a task's code is or was in. */
export function listCodePaths({ repository, borrowsFrom = [], formerPaths = [] }: CodePlaces): string[] {
  return [...new Set([repository.work_tree, repository.common_dir, ...borrowsFrom, ...formerPaths])];
}

function fileSaysLocalOnly(name: string, text: string): boolean {
  try {
    return parseProjectFile({ name, text }).value.local_only === true;
  } catch (error) {
    if (!hasCode(error, "invalid_request")) throw error;
    // Only HEAD's file has to be valid, and a mistake in another's must not lift the mark.
    return /local.?only/i.test(text);
  }
}

/** Whether the project file of the user's HEAD or of the base says `local_only: true`. */
export function isLocalOnlyInProjectFile(manifests: Record<"head" | "pinned", CommitManifests> | undefined): boolean {
  return Object.values(manifests ?? {}).some(({ texts }) =>
    PROJECT_FILE_NAMES.some((name) => {
      const file = texts[name];
      return file !== undefined && "text" in file && fileSaysLocalOnly(name, file.text);
    }),
  );
}

/** A clause that says why this code must stay local, if it must. `morePaths` are other folders that its agent reads. */
export async function findLocalOnlyCause(
  config: Config,
  launcher: LauncherClient,
  origin: CodeOrigin,
  morePaths: string[] = [],
): Promise<string | undefined> {
  const { user, repository, localOnly } = origin;
  const { mirror } = repository;
  if (localOnly) return `${repositoryName(repository)} is local_only by its ${PROJECT_FILE_NAME}`;
  if (mirror?.source === "upload" && hasLocalOnlyUploads(config, user)) return `What ${user} uploads is local_only`;
  const urls = mirror?.source === "url" ? [mirror.name, ...(mirror.submodule_urls ?? [])] : [];
  const marked = urls.find((url) => findLocalOnlyPrefix(config, url));
  if (marked) return `${marked}${marked === mirror?.name ? "" : `, a submodule of ${mirror?.name},`} is local_only`;
  if (config.local_only.length === 0) return undefined;
  const { root } = await launcher("find_local_only", { paths: [...listCodePaths(origin), ...morePaths] });
  return root && `${root} is local_only`;
}

/** Refuses a remote model for code that must stay local. */
export async function assertRemoteModelAllowed(
  config: Config,
  launcher: LauncherClient,
  origin: CodeOrigin,
  { pythonEnv }: Job,
  models: string[],
): Promise<void> {
  const remote = models.find((name) => !maySeeLocalOnlyCode(findModel(config, name)));
  const cause = remote && (await findLocalOnlyCause(config, launcher, origin, pythonEnv ? [pythonEnv] : []));
  if (!cause) return;
  const sentence = `${cause}, so its code cannot go to the remote model ${remote}; choose a local one.`;
  throw new AgentboxError("local_only", sentence);
}
