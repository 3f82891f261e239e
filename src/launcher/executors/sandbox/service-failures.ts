import { AgentboxError } from "../../../contract/errors.js";
import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import { escapeControls } from "../../../util/escape-controls.js";
import { formatDuration } from "../../../util/units.js";
import type { InitStatus } from "./init-process.js";

/** How much of the end of a service's output a message shows. */
export const QUOTED_SERVICE_BYTES = 600;

export interface ServiceEnd {
  name: string;
  outOfMemory: boolean;
  status: InitStatus | undefined;
}

/** Use it only until the service is ready: after that, a repository's or an agent's code can reach it. */
function quote(label: string, output: string): string {
  const text = escapeControls(output.trim().replace(/\s+/g, " "));
  return text && ` ${label}: ${text}`;
}

/** What happened to a service that is not running, as the rest of a sentence. */
function describeServiceEnd({ name, outOfMemory, status }: ServiceEnd): string {
  if (outOfMemory) return `ran out of memory; raise services.${name}.memory`;
  if (status?.ended === "spawn") return `could not be started; check services.${name}.command`;
  if (status?.ended === "exit") return `exited with code ${status.code}; check services.${name} in the config`;
  return "was ended from outside; try again";
}

export function serviceEndedError(end: ServiceEnd, output: string): AgentboxError {
  const sentence = `The service ${end.name} ${describeServiceEnd(end)}.`;
  return new AgentboxError("spawn", sentence + quote("Its last output", output));
}

export function serviceNotReadyError(
  name: string,
  timeoutMs: number,
  testOutput: string,
  output: string,
): AgentboxError {
  const sentence = `The service ${name} was not ready within ${formatDuration(timeoutMs)}; check the port, ready and ready_timeout of services.${name}.`;
  return new AgentboxError(
    "spawn",
    sentence + quote("Its readiness test said", testOutput) + quote("Its last output", output),
  );
}

/** A check that failed after losing a service counts as killed, because it says nothing about the code. */
export function markCheckKilledByService(check: SandboxExit, end: ServiceEnd): SandboxExit {
  const service_failure = `During the check, the service ${end.name} ${describeServiceEnd(end)}.`;
  return { ...check, ended: "killed", out_of_memory: end.outOfMemory, service_failure };
}
