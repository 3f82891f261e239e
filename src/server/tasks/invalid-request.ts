import { AgentboxError } from "../../contract/errors.js";

export function throwInvalidRequest(sentence: string): never {
  throw new AgentboxError("invalid_request", sentence);
}
