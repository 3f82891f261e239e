import type { ErrorCode } from "../contract/errors.js";

/** A failure whose message is safe to show, since it never quotes an agent's file names or a program's output. */
export class StepError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function repositoryRefusedError(message: string): StepError {
  return new StepError("repository_refused", message);
}

export function diskFullStepError(cause: unknown): StepError {
  return new StepError("disk_full", "The disk is full; free some space and try again.", { cause });
}
