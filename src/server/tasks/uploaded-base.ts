import type { StartRequest } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import { UNCOMMITTED_CHANGES_WARNING, uncommittedLeftOutWarning } from "../../contract/public/uncommitted-warnings.js";
import type { UploadedCommits } from "../../contract/public/upload-api.js";
import { throwInvalidRequest } from "./invalid-request.js";

type BaseOptions = Pick<StartRequest, "upload" | "base_ref" | "include_uncommitted">;

/** The uploaded commit that a task starts from. Only the client knows what `base_ref` names in its checkout. */
export function chooseUploadedBase(upload: UploadedCommits, { base_ref, include_uncommitted }: BaseOptions): string {
  if (include_uncommitted) return upload.uncommitted ?? "HEAD";
  if (base_ref === undefined) return "HEAD";
  return upload.base ?? throwInvalidRequest("upload.base is required with base_ref.");
}

/** What the client found in its working tree, in the words that a task on the host gets. */
export function uploadWarnings({ upload, base_ref, include_uncommitted }: BaseOptions): Warning[] {
  if (include_uncommitted) return upload?.left_out ? [uncommittedLeftOutWarning(upload.left_out)] : [];
  return upload?.dirty && base_ref === undefined ? [UNCOMMITTED_CHANGES_WARNING] : [];
}
