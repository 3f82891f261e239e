import { join } from "node:path";
import { printable } from "../../../../util/printable.js";
import { formatDuration } from "../../../../util/units.js";
import type { ContainerState } from "../engine/engine.js";
import { readFileTail, readInitStatus } from "../init/output-files.js";

const QUOTED_BYTES = 600;

function quote(label: string, path: string): string {
  const text = printable(readFileTail(path, QUOTED_BYTES).trim().replace(/\s+/g, " "));
  return text && ` ${label}: ${text}`;
}

/** What happened to a service that is not running, as the rest of a sentence. */
export function describeServiceEnd(name: string, dir: string, container: ContainerState | undefined): string {
  if (container?.outOfMemory) return `ran out of memory; raise services.${name}.memory`;
  const status = container && readInitStatus(dir, container);
  if (status?.ended === "spawn") return `could not be started; check services.${name}.command`;
  if (status?.ended === "exit") return `exited with code ${status.code}; check services.${name} in the config`;
  return "was ended from outside; try again";
}

// Only these two quote the service, since until it is ready no code of a repository's or an agent's can have reached it.

export function endedBeforeReadyMessage(name: string, dir: string, container: ContainerState | undefined): string {
  return `The service ${name} ${describeServiceEnd(name, dir, container)}.${quote("Its last output", join(dir, "stdout"))}`;
}

export function notReadyMessage(name: string, dir: string, timeoutMs: number): string {
  const output = quote("Its readiness test said", join(dir, "stderr")) + quote("Its last output", join(dir, "stdout"));
  return `The service ${name} was not ready within ${formatDuration(timeoutMs)}; check the port, ready and ready_timeout of services.${name}.${output}`;
}
