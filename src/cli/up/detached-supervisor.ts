// The supervisor of `agentbox up --detach`. Its parent has prepared the settings, and leaves once it has our report.
import { errorMessage } from "../../util/errors.js";
import { handleOutputErrors, printToStderr } from "../output.js";
import { reportStartupToParent } from "./child-process.js";
import { daemonLogPath, rotateDaemonLogIfFull } from "./daemon-log-file.js";
import type { SupervisorSettings } from "./prepare-to-start.js";
import { Supervisor } from "./supervisor.js";

const TRIM_INTERVAL_MS = 60_000;

const settings: SupervisorSettings = JSON.parse(process.argv[2] as string);

function trim(): void {
  try {
    rotateDaemonLogIfFull(daemonLogPath(settings.dataDir));
  } catch (error) {
    printToStderr(`Cannot rotate the log: ${errorMessage(error)}.`);
  }
}

handleOutputErrors();
trim();
const supervisor = new Supervisor(settings);
await reportStartupToParent(supervisor.start());
setInterval(trim, TRIM_INTERVAL_MS);
await supervisor.watch().catch((error) => printToStderr(errorMessage(error)));
process.exit();
