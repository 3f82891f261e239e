import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { PROJECT_FILE_NAMES } from "../../contract/public/project-file-names.js";
import type { Warning } from "../../contract/public/results.js";
import type { UploadedCommits } from "../../contract/public/upload-api.js";
import { projectFileWarnings } from "../../helper/repository/project-file-warnings.js";
import { readCommitTextFiles } from "../../helper/repository/read-text-files.js";
import { commitWorkTree, uncommittedChangesWarnings } from "../../helper/repository/uncommitted-changes.js";
import type { MirrorConnection } from "./mirror-connection.js";
import { type Checkout, openGitForRefs, requireCommit, withGlobalIgnoreFile, withTempFolder } from "./open-checkout.js";
import { findRepositoryKey } from "./repository-key.js";
import { uploadCommits } from "./upload-commits.js";
import { uploadSubmodules } from "./upload-submodules.js";

/** What the requests of one call need from one checkout, besides its HEAD. */
export interface CheckoutUploadOptions {
  commits?: string[];
  /** To commit the working tree. */
  uncommitted?: boolean;
  /** To know whether the working tree has changes. */
  dirty?: boolean;
  /** A task's mirror, which stays the same if the checkout's remote changes. */
  repository?: string | undefined;
}

export interface UploadedCheckout {
  /** The part of `upload` that every request has. */
  common: UploadedCommits;
  /** What `include_uncommitted` adds to it. */
  uncommitted: Pick<UploadedCommits, "uncommitted" | "left_out">;
  dirty: boolean;
  /** Those that only the client can know of. */
  warnings: Warning[];
}

async function readHeadBranch(checkout: Checkout): Promise<string | undefined> {
  return (await openGitForRefs(checkout).tryRun(["symbolic-ref", "-q", "HEAD"])).stdout.toString().trim() || undefined;
}

async function checkProjectFile(checkout: Checkout, head: string): Promise<Warning[]> {
  const texts = await readCommitTextFiles(openGitForRefs(checkout), head, [...PROJECT_FILE_NAMES]);
  return projectFileWarnings(checkout, { texts });
}

async function isDirty(checkout: Checkout, head: string, tmp: string): Promise<boolean> {
  const folder = join(tmp, "status");
  mkdirSync(folder);
  return (await uncommittedChangesWarnings(await withGlobalIgnoreFile(checkout), head, folder)).length > 0;
}

function tooOldError(cause: unknown): never {
  if (!hasCode(cause, "not_found")) throw cause;
  throw new AgentboxError("invalid_state", "The host's agentbox is too old to take uploads; upgrade it.", { cause });
}

/** Sends the mirror what it lacks of a checkout. */
export async function uploadCheckout(
  connection: MirrorConnection,
  checkout: Checkout,
  needs: CheckoutUploadOptions,
): Promise<UploadedCheckout> {
  const [head, head_branch] = await Promise.all([requireCommit(checkout), readHeadBranch(checkout)]);
  const repository = needs.repository ?? (await findRepositoryKey(checkout, head));
  const mirror = await connection.call("mirror_state", { repository }).catch(tooOldError);
  return withTempFolder(async (tmp) => {
    const bases = [...new Set([head, ...(needs.commits ?? [])])];
    const limits = { parent: head, maxFileBytes: mirror.max_file_bytes };
    const captured = needs.uncommitted
      ? await commitWorkTree(await withGlobalIgnoreFile(checkout), limits, tmp)
      : undefined;
    const extraObjects = captured ? [join(captured.git.options.gitDir, "objects")] : [];
    const context = { connection, checkout, repository, mirror, extraObjects, tmp };
    const wanted = [...new Set([...bases, captured?.commit ?? head])];
    const { warnings, accepted } = await uploadCommits(context, wanted, bases);
    // The rest is read while the host starts a helper for the upload. All of it must end before `tmp` is removed.
    const rest = [
      accepted,
      needs.dirty === true && isDirty(checkout, head, tmp),
      checkProjectFile(checkout, head),
      uploadSubmodules(context, wanted, accepted),
    ] as const;
    await Promise.allSettled(rest);
    const [, dirty, ofProject] = await Promise.all(rest);
    const uncommitted = captured ? { uncommitted: captured.commit, left_out: captured.leftOut } : {};
    return { common: { repository, head, head_branch }, uncommitted, dirty, warnings: [...warnings, ...ofProject] };
  });
}
