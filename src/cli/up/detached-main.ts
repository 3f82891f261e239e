// The supervisor of `agentbox up --detach`. Its parent has prepared the plan, and leaves once it has our report.
import { messageOf } from "../../contract/errors.js";
import { note, surviveClosedPipes } from "../output.js";
import { reportToParent } from "./child.js";
import { Supervisor } from "./supervisor.js";

surviveClosedPipes();
const supervisor = new Supervisor(JSON.parse(process.argv[2] as string));
await reportToParent(supervisor.start());
await supervisor.watch().catch((error) => note(messageOf(error)));
process.exit();
