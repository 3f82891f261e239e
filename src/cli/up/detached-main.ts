// The supervisor of `agentbox up --detach`. Its parent has prepared the plan, and leaves once it has our report.
import { messageOf } from "../../util/errors.js";
import { note, surviveClosedPipes } from "../output.js";
import { reportToParent } from "./child.js";
import { logFileOf, trimLog } from "./log-file.js";
import type { Plan } from "./prepare.js";
import { Supervisor } from "./supervisor.js";

const TRIM_INTERVAL_MS = 60_000;

const plan: Plan = JSON.parse(process.argv[2] as string);

function trim(): void {
  try {
    trimLog(logFileOf(plan.dataDir));
  } catch (error) {
    note(`Cannot rotate the log: ${messageOf(error)}.`);
  }
}

surviveClosedPipes();
trim();
const supervisor = new Supervisor(plan);
await reportToParent(supervisor.start());
setInterval(trim, TRIM_INTERVAL_MS);
await supervisor.watch().catch((error) => note(messageOf(error)));
process.exit();
