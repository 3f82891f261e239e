import { AgentboxError } from "../../contract/errors.js";

export function readLog(): never {
  throw new AgentboxError("internal", "The log cannot be read yet.");
}
export const getStats = readLog;
