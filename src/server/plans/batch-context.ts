import type { Logger } from "pino";
import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import type { Integration } from "../../contract/public/integration.js";
import type { ApiCall } from "../access/caller.js";
import { isDiskFullError } from "../lifecycle/disk-full-errors.js";
import type { RetryContext } from "../lifecycle/step-retries.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { AdmissionDeps } from "../tasks/validate-and-start.js";

/** What a running batch's steps need. */
export interface BatchContext {
  /** The batch's id. Its record is in `admission.store.batches`. */
  id: string;
  admission: AdmissionDeps;
  sources: ResultDeps;
  log: Logger;
  /** Acts as the batch's user, and names the batch. Its signal is `shutdown`. */
  call: ApiCall;
  /** For repeating a step, with its cause shown as the batch's wait reason. */
  retries: RetryContext;
  /** Fires when the server stops. The next server resumes the batch. */
  shutdown: AbortSignal;
  /** Fires on `shutdown` too, and when the batch is cancelled, which also cancels every invocation that names it. */
  interrupt: AbortSignal;
}

/** A task of the batch that has ended, whether or not it passed. */
export interface EndedBatchTask {
  handle: string;
  label?: string | undefined;
  /** The handles of the members that it directly needs. */
  needs: string[];
}

/**
 * Integrates a batch's tasks, each of which comes after those that it needs. It is called again after a restart or an
 * error, and in each later pass of the batch. After a cancel it may throw, or return what it has.
 */
export type Integrator = (batch: BatchContext, members: EndedBatchTask[]) => Promise<Integration>;

/** A batch waits for such an error to pass. Any other ends the step that met it. */
export const isTemporaryError = (error: unknown): boolean =>
  isDaemonOrEngineUnavailable(error) || isDiskFullError(error);

export const batchLockKey = (id: string): string => `batch ${id}`;
