import { once } from "node:events";
import { connect } from "node:net";
import { dataDirLayout, type ServiceName } from "../../config/data-dir-layout.js";
import {
  type Diagnostic,
  failedDiagnostic,
  okDiagnostic,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { errnoCode } from "../../util/errors.js";

const SERVICES = ["server", "launcher", "gateway"] as const;

type DaemonSocketStates = Record<ServiceName, "up" | "down" | "closed">;

async function probeSocket(path: string): Promise<DaemonSocketStates[ServiceName]> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return "up";
  } catch (error) {
    return errnoCode(error) === "EACCES" ? "closed" : "down";
  } finally {
    socket.destroy();
  }
}

export async function probeDaemonSockets(dataDir: string): Promise<DaemonSocketStates> {
  const { controlSocket } = dataDirLayout(dataDir);
  return Object.fromEntries(
    await Promise.all(SERVICES.map(async (name) => [name, await probeSocket(controlSocket(name))])),
  );
}

export function diagnoseDaemon(state: DaemonSocketStates): Diagnostic {
  const down = SERVICES.filter((name) => state[name] === "down");
  if (down.length === SERVICES.length)
    return skippedDiagnostic("daemon", "It is not running; `agentbox up --detach` starts it.");
  if (down.length > 0) {
    const fix = "Look for the cause in the service's log, and start it again.";
    return failedDiagnostic("daemon", `Part of it does not answer: the ${down.join(" and the ")}.`, fix);
  }
  if (SERVICES.every((name) => state[name] === "up")) return okDiagnostic("daemon", "All three processes listen.");
  const message = "This user cannot connect to its sockets, so the models are checked with this shell's keys.";
  return warningDiagnostic("daemon", message, "Run doctor with sudo, or as the user who runs agentbox.");
}
