import { AgentboxError } from "../../contract/errors.js";
import type { OperationName, Request, Response } from "../../contract/public/api.js";
import type { TaskOrBatchResult } from "../../contract/public/batch.js";
import type { Warning } from "../../contract/public/results.js";
import type { CallOptions, Endpoint } from "../../rpc/client.js";
import { currentFolder } from "../../util/resolve-path.js";
import { formatTimeLeft, waitToDeadlineMs } from "../delegate-and-wait.js";
import type { FetchRequest, FetchResult } from "../fetch-types.js";
import type { ApiCaller } from "../operation-effects.js";
import { cleanUpMerged, cleanUpTask } from "./clean-up.js";
import { fetchBranches } from "./fetch-branches.js";
import { withBatchBranchesFetched, withTaskBranchesFetched, withTaskOrBatchFetched } from "./fetch-result-branches.js";
import { MirrorConnection } from "./mirror-connection.js";
import { listTasksWithLocalStatus } from "./report-branch-status.js";
import {
  type RequestAfterUpload,
  uploadForBatch,
  uploadForCheck,
  uploadForEvaluation,
  uploadForFollowUp,
  uploadForIntegration,
  uploadForTaskStart,
  withRepositoryKey,
} from "./upload-for-requests.js";
import { toClientError, type UploadModeContext } from "./upload-mode-context.js";

type InterruptibleCall = UploadModeContext & Pick<CallOptions, "signal">;
type Operation<Name extends OperationName> = (
  call: InterruptibleCall,
  request: Request<Name>,
) => Promise<Response<Name>>;

/** Uploads, and then does the operation in what is left of its `wait`. */
function afterUpload<Name extends OperationName>(
  name: Name,
  prepare: (call: UploadModeContext, request: Request<Name>) => Promise<RequestAfterUpload<Request<Name>>>,
  finish?: (call: UploadModeContext, response: Response<Name>) => Promise<Response<Name>>,
): Operation<Name> {
  return async (call, given) => {
    const deadline = waitToDeadlineMs((given as { wait?: unknown }).wait);
    const { request, warnings } = await prepare(call, given).catch((cause) => {
      if (!call.signal?.aborted) throw cause;
      throw new AgentboxError("interrupted", "The upload was interrupted, so nothing was started.", { cause });
    });
    const wait = formatTimeLeft(deadline);
    const response = await call.run(name, { ...request, ...(wait && { wait }) });
    const warned = { ...response, warnings: [...(response as { warnings: Warning[] }).warnings, ...warnings] };
    return finish ? finish(call, warned) : warned;
  };
}

function thenFetch<Name extends "dispatch_wait" | "dispatch_inspect" | "dispatch_cancel">(name: Name) {
  return async (call: UploadModeContext, request: Request<Name>): Promise<TaskOrBatchResult> =>
    withTaskOrBatchFetched(call, await call.run(name, request));
}

/** The host delivers to its mirror, and `repo_path` is the clone that gets the branch from there. */
const deliverTask: Operation<"deliver_task"> = async (call, { repo_path, ...task }) => {
  const result = await call.run("deliver_task", task);
  const { handle, branch, state } = result;
  if (repo_path !== undefined && branch && state !== "running") await fetchBranches(call, { handle, repo_path });
  return withTaskBranchesFetched(call, result, repo_path);
};

/** The operations that involve the local repository. */
const OPERATIONS: { [Name in OperationName]?: Operation<Name> } = {
  delegate_task: afterUpload("delegate_task", uploadForTaskStart, withTaskBranchesFetched),
  delegate_batch: afterUpload("delegate_batch", uploadForBatch, withBatchBranchesFetched),
  integrate_branches: afterUpload("integrate_branches", uploadForIntegration, withBatchBranchesFetched),
  dispatch_start: afterUpload("dispatch_start", uploadForTaskStart, withTaskBranchesFetched),
  dispatch_continue: afterUpload("dispatch_continue", uploadForFollowUp, withTaskBranchesFetched),
  run_checks: afterUpload("run_checks", uploadForCheck),
  // It is given the working tree's project file, so a warning that the file does not apply would be wrong.
  onboard_repository: afterUpload("onboard_repository", async (call, request) => ({
    ...(await uploadForTaskStart(call, request)),
    warnings: [],
  })),
  mine_evaluation: afterUpload("mine_evaluation", uploadForTaskStart),
  run_evaluation: afterUpload("run_evaluation", uploadForEvaluation),
  list_models: async (call, request) => call.run("list_models", await withRepositoryKey(request)),
  dispatch_wait: thenFetch("dispatch_wait"),
  dispatch_inspect: thenFetch("dispatch_inspect"),
  dispatch_cancel: thenFetch("dispatch_cancel"),
  deliver_task: deliverTask,
  list_delegations: listTasksWithLocalStatus,
  cleanup_delegation: cleanUpTask,
  cleanup_merged: cleanUpMerged,
};

/** What a client does in upload mode, on top of `send`, which does an operation on the host. */
export class UploadModeClient {
  readonly #call: InterruptibleCall;

  constructor(endpoint: Endpoint, send: ApiCaller, options: CallOptions = {}) {
    const run: UploadModeContext["run"] = (name, request) => send(name, request, options);
    this.#call = {
      connection: new MirrorConnection(endpoint, options),
      run,
      folder: currentFolder(),
      signal: options.signal,
    };
  }

  call<Name extends OperationName>(name: Name, request: Request<Name>): Promise<Response<Name>> {
    const operation = OPERATIONS[name];
    return operation ? this.#withClientErrors(operation(this.#call, request)) : this.#call.run(name, request);
  }

  fetch(request: FetchRequest): Promise<FetchResult> {
    return this.#withClientErrors(fetchBranches(this.#call, request));
  }

  /** An abort keeps the signal's own reason, which callers expect. */
  #withClientErrors<T>(work: Promise<T>): Promise<T> {
    return work.catch((error) => {
      throw this.#call.signal?.aborted ? error : toClientError(error);
    });
  }
}
