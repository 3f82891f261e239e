import { AgentboxError, toAgentboxError } from "../../contract/errors.js";
import type { OperationName, Request, Response } from "../../contract/public/api.js";
import { StepError } from "../../helper/step-error.js";
import type { MirrorConnection } from "./mirror-connection.js";

/** What an operation has in upload mode. */
export interface UploadModeContext {
  connection: MirrorConnection;
  /** Does an operation as it is done without upload mode. */
  run<Name extends OperationName>(name: Name, request: Request<Name>): Promise<Response<Name>>;
  /** The current folder, if it still exists. */
  folder: string | undefined;
}

/** The host's steps, which run here on the checkout, have errors of their own. */
export function toClientError(cause: unknown): AgentboxError {
  return cause instanceof StepError ? new AgentboxError(cause.code, cause.message, { cause }) : toAgentboxError(cause);
}

/** So that a batch does not ask the host for a hundred downloads at once. */
const PARALLEL_FETCHES = 2;

export async function mapWithFetchConcurrency<T, R>(items: T[], map: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const pending = items.entries();
  const work = async (): Promise<void> => {
    for (const [n, item] of pending) results[n] = await map(item);
  };
  await Promise.all(Array.from({ length: PARALLEL_FETCHES }, work));
  return results;
}
