import semver from "semver";
import { z } from "zod";
import { AgentboxError } from "../contract/errors.js";
import type { BytePath } from "../helper/fs-and-paths.js";
import { MIGRATIONS } from "../server/store/migrations.js";
import { parseJson } from "../util/json.js";
import { VERSION } from "../util/package-root-and-version.js";

// A backup is a gzipped tar file: the manifest, then paths of data_dir with each folder before its contents, then an
// empty file that marks the end.

export const ARCHIVE_FORMAT_VERSION = 1;
export const MANIFEST_NAME = "agentbox-backup.json";
export const END_MARKER_FILE_NAME = "agentbox-backup.end";
export const DATABASE_PATH = "server/state.db";

/** With the longest data_dir and the folder that a restore unpacks into, a path stays within what Linux takes. */
export const MAX_ENTRY_PATH_BYTES = 3900;

/** The keys of pax headers for a name and a link's target that are not UTF-8, in hex. */
export const PAX_HEX_NAME_KEY = "AGENTBOX.name";
export const PAX_HEX_LINK_TARGET_KEY = "AGENTBOX.target";

/** The folders of data_dir that a backup has, with their modes. These keep other users from the files inside. */
export const BACKED_UP_FOLDER_MODES = new Map([
  ["server", 0o700],
  ["logs", 0o700],
  ["gateway", 0o700],
  ["invocations", 0o700],
  ["runs", 0o700],
  ["launcher", 0o700],
  ["kept", 0o711],
]);

export interface OwnerIds {
  uid: number;
  gid: number;
}

export interface ArchiveEntry extends OwnerIds {
  path: BytePath;
  /** `link` is a hard link. */
  type: "file" | "directory" | "symlink" | "link";
  mode: number;
  mtime: Date;
  size: number;
  target?: BytePath;
}

const versionSchema = z.object({ format: z.int().min(1), version: z.string().refine((text) => semver.valid(text)) });
const manifestSchema = versionSchema.extend({
  database_format: z.int().min(1),
  created_at: z.iso.datetime(),
  data_dir: z.string(),
  /** The uid that agentbox ran as. */
  service_uid: z.int().min(0),
  /** Tasks, follow-ups and checks. */
  tasks: z.int(),
  running: z.int(),
});
export type Manifest = z.output<typeof manifestSchema>;

export function notABackupError(file: string): AgentboxError {
  return new AgentboxError("invalid_request", `${file} is not a file that \`agentbox backup\` wrote.`);
}

export function parseManifest(file: string, text: string): Manifest {
  const value = parseJson(text);
  const made = versionSchema.safeParse(value).data;
  const manifest = manifestSchema.safeParse(value).data;
  const hasNewerDatabase = (manifest?.database_format ?? 0) > MIGRATIONS.length;
  if (made && (made.format > ARCHIVE_FORMAT_VERSION || semver.gt(made.version, VERSION) || hasNewerDatabase)) {
    const sentence = `${file} was written by a newer agentbox (${made.version}) than this one (${VERSION}); upgrade agentbox, then restore it.`;
    throw new AgentboxError("invalid_state", sentence);
  }
  if (!manifest) throw notABackupError(file);
  return manifest;
}

const AGENT_FILES =
  /^(launcher\/conversations\/[^/]+\/[^/]+\/(runs\/[^/]+\/(workspace|agent-git)|sessions\/[^/]+)|kept(\/[^/]+){3}\/workspace)\//;

/** Whether a path is in a workspace or a session. Only those may be symbolic links, since the service never opens them. */
export function isWorkspaceOrSessionPath(path: BytePath): boolean {
  return AGENT_FILES.test(path);
}

/** The tasks of one repository share its packs as hard links. Stored apart, each task would add the whole repository. */
export function mayBeHardLink(path: BytePath): boolean {
  return /^launcher\/conversations\/\w[\w.-]*\/\w[\w-]*\/objects\/copied\/pack\/\w[\w.-]*$/.test(path);
}
