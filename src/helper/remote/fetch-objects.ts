import { mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Git, joinWithNewlines } from "../git/git-runner.js";
import { readObjectInfo } from "../git/plumbing-commands.js";
import { IGNORED_FSCK_ERRORS } from "../mirror/check-pack.js";
import { assertPacksFit, movePack } from "../mirror/receive-pack.js";
import { StepError } from "../step-error.js";
import type { MirrorSpaceLimit } from "../step-types.js";
import { withHttpAllowed } from "./connect-remote.js";

const FETCH_CONFIG = {
  // One pack, since loose objects would take many times the bytes that the gateway counted.
  "fetch.unpackLimit": "1",
  "fetch.fsckObjects": "true",
  "fetch.writeCommitGraph": "false",
  "core.bigFileThreshold": "16m",
};

/** Git has no code for these, only its text. Nothing but an id and a name of git's own is quoted. */
function explainFailure(stderr: string): Error {
  const cause = new Error(stderr);
  const [, id, fault] = /^error: object ([0-9a-f]{40,64}): ([a-zA-Z0-9]{1,40}):/m.exec(stderr) ?? [];
  if (fault) {
    return new StepError("repository_refused", `The remote's object ${id} is malformed or unsafe (${fault}).`, {
      cause,
    });
  }
  if (!/not our ref|unadvertised object|couldn't find remote ref/.test(stderr)) return cause;
  return new StepError("repository_refused", "The remote does not offer a commit that is needed.", { cause });
}

/** Older versions of git stop at the name of a fault that they do not know. */
async function ignoreHarmlessFaults(git: Git): Promise<Record<string, string>> {
  const known = new Set(await git.lines(["help", "--config"]));
  const keys = IGNORED_FSCK_ERRORS.map((fault) => `fetch.fsck.${fault}`).filter((key) => known.has(key));
  return Object.fromEntries(keys.map((key) => [key, "ignore"]));
}

/** Adds these objects and all that they refer to. Until they are whole, checked and within `room`, the mirror cannot see them. */
export async function fetchObjects(mirror: Git, url: string, ids: string[], room: MirrorSpaceLimit): Promise<void> {
  const present = new Set((await readObjectInfo(mirror, ids)).map(({ id }) => id));
  const wanted = [...new Set(ids)].filter((id) => !present.has(id));
  if (wanted.length === 0) return;
  const { gitDir } = mirror.options;
  const quarantine = join(dirname(gitDir), "quarantine");
  const packDir = join(quarantine, "pack");
  rmSync(quarantine, { recursive: true, force: true });
  mkdirSync(packDir, { recursive: true });
  try {
    const config = { ...FETCH_CONFIG, ...(await ignoreHarmlessFaults(mirror)) };
    const git = withHttpAllowed(mirror.with({ objects: quarantine, alternates: [join(gitDir, "objects")], config }));
    const flags = ["-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--stdin"];
    const { ok, stderr } = await git.tryRun(["fetch", ...flags, url], joinWithNewlines(wanted));
    if (!ok) throw explainFailure(stderr);
    assertPacksFit(packDir, room);
    movePack(packDir, join(gitDir, "objects", "pack"));
  } finally {
    rmSync(quarantine, { recursive: true, force: true });
  }
}
