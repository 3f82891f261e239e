import type { ErrorCode } from "../contract/errors.js";

/** A step's failure with a sentence of our own, which never quotes a file name or a program. */
export class StepError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function refusal(sentence: string): StepError {
  return new StepError("repository_refused", sentence);
}

export function diskFull(cause: unknown): StepError {
  return new StepError("disk_full", "The disk is full; free some space and try again.", { cause });
}

export function hasErrno(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? "");
}
