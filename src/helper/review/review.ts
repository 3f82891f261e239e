import type { CollectedChanges } from "../../contract/internal/launcher-api.js";
import type { FlagCode } from "../../contract/public/review-flags.js";
import type { BytePath } from "../files.js";
import { ABSENT_MODE, type Change, listChanges } from "../git/changes.js";
import type { Git } from "../git/git.js";
import type { Entry } from "../git/objects.js";
import { displayName } from "../workspace/left-out.js";
import { DIFF } from "../workspace/patch.js";
import { checkSettingsReader } from "./check-settings.js";
import { classify, type Findings } from "./classify.js";
import { scanPatch } from "./scan.js";

const MAX_PATHS = 20;
const MAX_MANIFESTS = 50;
const MAX_MANIFEST_BYTES = 1 << 20;

/** The manifests whose settings for checks changed. One that is not read in full counts as changed. */
async function findChangedSettings(git: Git, changes: Change[]): Promise<BytePath[]> {
  const textOf = async ({ mode, id }: Entry): Promise<string | undefined> => {
    if (mode === ABSENT_MODE) return "";
    if (!mode.startsWith("100")) return undefined;
    const { stdout, truncated } = await git.head(["cat-file", "blob", id], MAX_MANIFEST_BYTES);
    return truncated ? undefined : stdout.toString("latin1");
  };
  const changed: BytePath[] = [];
  let count = 0;
  for (const { before, after } of changes) {
    const read = checkSettingsReader(before.path) ?? checkSettingsReader(after.path);
    if (!read) continue;
    const comparable = count++ < MAX_MANIFESTS && before.path === after.path;
    const [was, is] = comparable ? await Promise.all([textOf(before), textOf(after)]) : [];
    if (was === undefined || is === undefined || read(was) !== read(is)) changed.push(after.path);
  }
  return changed;
}

/** What deserves a reviewer's eye between two trees. As for `makePatch`, `git` must have no work tree or index. */
export async function review(git: Git, from: string, to: string): Promise<Findings> {
  const [changes, scan] = await Promise.all([
    listChanges(git, from, to, "--find-renames", "--numstat"),
    scanPatch(git.stream([...DIFF, "--unified=0", "--irreversible-delete", from, to])),
  ]);
  const byName = classify(changes);
  const unread = changes
    .filter(({ before, after, binary }) => after.mode !== ABSENT_MODE && before.id !== after.id && !binary)
    .map(({ after }) => after.path)
    .filter((path) => scan.finished && !scan.finished.has(path));
  return {
    ...byName,
    check_config_changed: [...(byName.check_config_changed ?? []), ...(await findChangedSettings(git, changes))],
    direction_characters: [...(byName.direction_characters ?? []), ...scan.directions],
    possible_secret: [...scan.secrets],
    not_scanned: [...scan.overlong, ...unread],
  };
}

export function reportFlags(findings: Findings): CollectedChanges["flags"] {
  return Object.entries(findings).flatMap(([code, found]) => {
    const paths = [...new Set(found)].sort();
    if (paths.length === 0) return [];
    return { code: code as FlagCode, count: paths.length, paths: paths.slice(0, MAX_PATHS).map(displayName) };
  });
}
