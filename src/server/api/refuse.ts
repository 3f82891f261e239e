import { AgentboxError } from "../../contract/errors.js";

export function refuse(sentence: string): never {
  throw new AgentboxError("invalid_request", sentence);
}
