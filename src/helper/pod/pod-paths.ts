const ROOT = "/.agentbox/volume";

/** A run's volume, as the helper containers of its pod see it. The other containers get only parts of it. */
export const VOLUME_PATHS = {
  root: ROOT,
  /** Held by whatever writes here, since a command may outlive the launcher that began it. */
  lock: `${ROOT}/lock`,
  /** All that is newer than this file was written by the run. */
  prepared: `${ROOT}/prepared`,
  /** Space that is set aside until the collection, which must work on a volume that the run has filled. */
  reserve: `${ROOT}/reserve`,
  run: `${ROOT}/run`,
  /** The run folder of the set-up that built the run's environment. */
  setup: `${ROOT}/setup`,
  /** The folders that both the checkout and the set-up have. */
  sharedFolders: `${ROOT}/shared-folders.json`,
  home: `${ROOT}/home`,
  session: `${ROOT}/session`,
  objects: `${ROOT}/objects`,
  toolchains: `${ROOT}/toolchains`,
  tools: `${ROOT}/tools`,
  /** Has a folder for each container, with the script that it waits for. */
  start: `${ROOT}/start`,
  /** Packs and patches that a collection writes for the launcher. */
  results: `${ROOT}/results`,
} as const;

/** These last as long as the pod, and no sandbox sees them. */
export const HELPER_TMP = "/.agentbox/tmp";
export const RELAY_GREETING_FILE = `${HELPER_TMP}/greeting`;
export const RELAY_LISTENING_FILE = `${HELPER_TMP}/listening`;
