import { findWritingOptions } from "../../contract/public/read-only-conflicts.js";
import { throwInvalidRequest } from "./invalid-request.js";

/** Refuses an option that is about changed files, which a read-only task never has. */
export function assertNoWritingOptions(request: object, advice: string): void {
  const [option] = findWritingOptions(request);
  if (option) throwInvalidRequest(`${option} does not go with read_only, since no file can change; ${advice}.`);
}
