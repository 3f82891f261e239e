import { NO_USAGE } from "../../contract/public/add-usage.js";
import type { Phase, Progress } from "../../contract/public/results.js";
import type { Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { TaskEvents } from "../task-events.js";
import { currentTaskPhase, findActiveRun, loadTaskRuns, type TaskRuns } from "./task-runs.js";

const PHASE_MESSAGES: Record<Phase, string> = {
  queued: "Queued.",
  backend: "Getting the model ready.",
  prepare: "Checking out the workspace.",
  work: "The agent is working.",
  collect: "Collecting the changes.",
  check: "Running the checks.",
  done: "Done.",
};

const DELIVERING = "Delivering the result.";
const PUBLISHING = "Publishing the branch.";

/** Which round this is, unless it is the only one so far. */
function roundPrefix({ attempts, attempt, mainRun }: TaskRuns): string {
  const words = [
    ...(attempts.length > 1 ? [`attempt ${attempts.indexOf(attempt) + 1} of ${attempts.length}`] : []),
    ...(attempt.length > 1 ? [`round ${attempt.length} on ${mainRun.job.model}`] : []),
  ];
  return words.length > 0 ? `(${words.join(", ")}) ` : "";
}

export function describeProgress(store: Store, events: TaskEvents, invocation: Invocation): Progress {
  const taskRuns = invocation.strategy && loadTaskRuns(store, invocation);
  const runs = taskRuns?.runs ?? store.runsOf(invocation.id);
  const run = findActiveRun(runs);
  const phase = currentTaskPhase(invocation, runs);
  const { requests, total_tokens } = run?.usage ?? NO_USAGE;
  const spent = phase === "work" && requests > 0 ? ` Model requests: ${requests}, tokens: ${total_tokens}.` : "";
  const delivering = phase !== "done" && invocation.chosenAt !== undefined;
  const doing =
    events.waitReason(invocation.id, run?.id) ??
    (delivering ? (invocation.ending ? PUBLISHING : DELIVERING) : `${PHASE_MESSAGES[phase]}${spent}`);
  return {
    handle: invocation.handle,
    invocation_id: invocation.id,
    phase,
    message: `${taskRuns && !delivering ? roundPrefix(taskRuns) : ""}${doing}`,
    untrusted_setup_output: events.setupOutput(invocation.id),
  };
}
