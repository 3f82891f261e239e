// What both the helper and the schemas need. It is apart from them because loading zod would slow every helper's start.

/** The URL's path on a git proxy's socket. The helper cannot name any other repository. */
export const GIT_PROXY_PATH = "/repository";

export const MAX_SUBMODULES = 100;

export const MAX_COMMIT_MESSAGE_CHARS = 4000;

/** Long enough to check out or remove a very large repository on a busy disk. */
export const STEP_TIMEOUT_MS = 15 * 60_000;

export const MAX_STEP_OUTPUT_BYTES = 16 << 20;

export const MAX_LISTED_DIFF_FILES = 3000;
